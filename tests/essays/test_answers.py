"""Each computed sentence follows from the table under it."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import perflib
from perflib.essays import answers
from perflib.paths import bundled

CONFIG = str(Path(__file__).parents[2] / "examples/qwen3_8b.json")
UNITS_US = {"µs": 1, "ms": 1e3, "s": 1e6, "min": 6e7}


def said_us(before, answer):
    """The time that follows some words."""
    figure, unit = re.search(rf"{before} ([\d.,]+) (µs|ms|s|min)\b", answer).groups()
    return pytest.approx(float(figure.replace(",", "")) * UNITS_US[unit], rel=0.006)


def changed_run(folder, change):
    """The recorded H100 run, with its rows changed."""
    (part,) = (bundled("data") / "recorded/h100").glob("*.parquet")
    stored = pq.read_table(part)
    rows = pa.Table.from_pandas(change(stored.to_pandas()), stored.schema, preserve_index=False)
    Path(folder).mkdir()
    pq.write_table(rows.replace_schema_metadata(stored.schema.metadata), f"{folder}/{part.name}")
    return folder


def workload_of(counts, *others):
    """Some shapes of the recorded run with their counts, and others that it lacks."""
    known = {each.name: each for each in perflib.load("headline")}
    rows = [known[name].replace(count=count).row() for name, count in counts.items()]
    pd.DataFrame([*rows, *(each.row() for each in others)]).to_csv("shapes.csv", index=False)
    return "shapes.csv"


def recorded_us(kernel):
    return (
        perflib.load_results("h100").query("winner and kernel == @kernel").set_index("name").time_us
    )


def test_a_timed_workload_leads_with_the_measured_total(run_notebook):
    counts = pd.Series({"tiny-4": 3, "square-4k": 2, "odd": 10})

    ran = run_notebook("workload", workload=workload_of(counts), run="h100")

    vendor_us, ours_us = ((counts * recorded_us(each)).dropna() for each in ("cublas", "perflib"))
    assert ran.answer.startswith("Measured on")
    assert vendor_us.sum() == said_us("the vendor's library takes", ran.answer)
    assert ours_us.sum() == said_us("perflib's winners take", ran.answer)
    assert f"share, {vendor_us['tiny-4'] / vendor_us.sum():.0%}, goes to tiny-4" in ran.answer
    assert list(ran.measured["name"]) == list(vendor_us.sort_values(ascending=False).index)


def test_a_partly_timed_workload_takes_its_shares_from_every_shape(run_notebook):
    heavy = perflib.Problem(1, 6000, 6000, 6000, "bf16", name="heavy", count=4)

    ran = run_notebook("workload", workload=workload_of({"square-4k": 2}, heavy), run="h100")

    predicted = perflib.predict("shapes.csv", "h100")
    light_us, heavy_us = predicted.vendor_us * [2, 4]
    assert light_us + heavy_us == said_us("the vendor's library should take", ran.answer)
    assert f"share, {heavy_us / (light_us + heavy_us):.0%}, goes to heavy" in ran.answer
    assert ran.answer.count("goes to") == 1
    assert "1 of the 2 shapes" in ran.answer
    assert f"covers {ran.shapes.share.iloc[1]:.1%}"[:8] in ran.answer
    assert 2 * recorded_us("cublas")["square-4k"] == said_us("measured at", ran.answer)


@pytest.mark.parametrize("where", [{"card": "mi300x"}, {"run": "h100"}, {"card": "t4"}])
def test_an_untimed_workload_is_predicted_whole(where, run_notebook, monkeypatch):
    monkeypatch.setattr("perflib.measure.sweeping.run_jobs", None)
    options = {"batch": 4, "sequence": 300, "tp": 2, "fused": True}

    ran = run_notebook("workload", workload=CONFIG, **options, **where)

    vendor = perflib.predict(perflib.load(CONFIG, **options), *where.values(), kernel="vendor")
    total_us = vendor.predicted_us * vendor["count"]
    assert total_us.sum() == said_us("the vendor's library should take", ran.answer)
    top = vendor["name"][total_us.idxmax()]
    assert f"goes to {top}" in ran.answer
    assert ran.printed.splitlines()[1].split()[0] == top
    assert "in bf16, with batch 4, sequence 300, tp 2, fused. Nothing was measured." in ran.answer


def test_a_shape_that_is_listed_twice_has_one_share(run_notebook):
    Path("t.csv").write_text("name,m,n,k,count\nq,512,64,64,3\nup,64,64,512,4\no,512,64,64,90\n")

    ran = run_notebook("workload", workload="t.csv", card="h100")

    assert ran.shapes[["name", "count"]].to_numpy().tolist() == [["q + o", 93], ["up", 4]]
    assert "goes to q + o" in ran.answer


def test_a_model_that_does_not_fit_the_card_is_remarked_on(run_notebook, caplog):
    run_notebook("workload", workload=CONFIG, card="l4", batch=512, phase="decode")

    assert "does not fit l4" in caplog.text


def test_a_shape_too_slow_for_the_time_allowed_is_left_to_the_model(run_notebook):
    ran = run_notebook("workload", workload=["8x8x8", "90000x90000x90000", "16x8x8"], card="h100")

    assert sorted(each.m for each in ran.chosen) == [8, 16]


def test_shapes_advises_for_the_vendor_first_and_pads_before_it_shrinks(run_notebook):
    ran = run_notebook("shapes", shape="8192x50257x768:bf16:NT", card="h100", within=0.005)

    size, gain = re.match(
        r"For the vendor's.*? pad n from 50257 to (\d+).*? ([\d.]+)×", ran.answer
    ).groups()
    sizes = [f"8192x{n}x768:bf16:NT" for n in (50257, size)]
    before, after = perflib.predict(sizes, "h100", kernel="vendor").predicted_tflops
    assert float(gain) == pytest.approx(after / before, abs=0.06)


def test_the_steepest_cliff_is_where_the_time_outgrows_the_work_most():
    near = perflib.predict("64x49x64", "h100")
    gains = pd.DataFrame({"n": [49], "vendor_predicted_gain": 1.0})
    cliffs = pd.DataFrame({"from": 48, "to": [56, 49], "vendor_ratio": [1.3, 1.2]})

    assert "from n = 48 to 49" in repr(answers.shapes(near, gains, cliffs, pd.DataFrame()))


def test_tiles_puts_the_winner_that_it_names_first_and_predicts_afresh(run_notebook):
    def lucky_rivals(rows):
        ours = (rows["name"] == "odd") & (rows.kernel == "perflib")
        times_us = rows.winner.map({True: 17.34, False: 17.0})
        return rows.assign(time_us=rows.time_us.mask(ours, times_us), predicted_us=999.0)

    shape = str(next(each for each in perflib.load("headline") if each.name == "odd"))
    ran = run_notebook("tiles", run=changed_run("run", lucky_rivals), shape=shape)

    first = ran.table.iloc[0]
    assert f"The winner is {first.tile}," in ran.answer
    assert "first timing of 7 other tiles, by up to 2.0%" in ran.answer
    assert first.stored_us == 999
    fresh = perflib.predict(shape, perflib.run_hardware("run"), tiles=first.tile)
    assert first.predicted_us == pytest.approx(fresh.predicted_us[0])


def test_accuracy_scores_todays_model_and_keeps_the_stored_one_apart(run_notebook):
    run = changed_run("run", lambda rows: rows.assign(predicted_us=3 * rows.time_us))

    ran = run_notebook("accuracy", run=run, workload=workload_of({"odd": 1, "square-4k": 1}))

    assert "stored with the run were off by 200%" in ran.answer
    said = float(re.search(r"the model is off by ([\d.]+)%", ran.answer)[1])
    assert said == pytest.approx(100 * ran.ours.error.abs().mean(), abs=0.5)
    assert said < 100


def test_formats_tells_what_was_not_measured_from_what_cannot_run(run_notebook):
    def refused(rows):
        hit = (rows["name"] == "block-128-f32") & (rows.kernel == "cublas")
        return rows.assign(status=rows.status.mask(hit, "unsupported"))

    run = changed_run("run", refused)
    ran = run_notebook(
        "formats", run=run, shape="32x128x128x128:f16", topics=["types"], card="h100"
    )

    endings = ran.prices.set_index("variant").vendor
    assert list(endings[["as given", "f32", "f64"]]) == ["ran", "cannot run it", "not measured"]
    assert "cannot run 1 variant. It is f32." in ran.answer


def test_hardware_gives_each_card_its_own_fp8_and_names_no_winner_of_a_tie(run_notebook):
    cards = ["h100", "h200", "mi300x", "mi250x"]

    ran = run_notebook("hardware", workload="8192x8192x8192:fp8:NT", cards=cards, run="")

    assert ran.real.set_index("hardware")["dtype"]["mi300x"] == "f8e4m3fnuz"
    assert ran.totals.index[-1] == "mi250x"
    assert "mi250x has no instruction for f8e4m3" in ran.answer
    assert "one of two dies" in ran.answer
    assert "cannot tell which" in ran.answer
    assert "should be fastest" not in ran.answer


def test_a_remark_on_an_imagined_card_names_the_real_one(run_notebook, caplog):
    run_notebook("hardware", workload="512x512x512:fp8:NT", cards=["h100"], card="a100", run="")

    assert {line.split()[0] for line in caplog.messages} == {"a100"}


def test_regression_shows_a_slower_row_first_among_many_missing(run_notebook, capsys):
    def worse(rows):
        rows = rows[rows["name"].isin(rows["name"].unique()[18:26])]
        hit = (rows.kernel == "perflib") & (rows["name"] == "square-8k")
        return rows.assign(time_us=rows.time_us.mask(hit, 2 * rows.time_us))

    with pytest.raises(perflib.PerflibError, match="Slower: square-8k"):
        run_notebook("regression", run=changed_run("run", worse), old="h100")

    _, first, *_, last = capsys.readouterr().out.split("more rows")[0].splitlines()
    assert re.match(r" *square-8k .* slower .* 2.00×", first)
    assert last == "and 58 "  # 3 kernels of 29 shapes are missing, and 30 rows are shown


def test_regression_gives_no_figure_for_an_interval_that_says_nothing(run_notebook):
    run = changed_run("run", lambda rows: rows.assign(noise=5.0))

    ran = run_notebook("regression", run=run, old="h100")

    assert "inconclusive" in ran.printed and "no bound" in ran.printed
    assert not re.search(r"\d{3}×", ran.printed)


def test_overview_warns_of_a_busy_machine_and_then_leads_with_the_fair_race(run_notebook):
    def on_a_busy_cpu(rows):
        rows = rows[rows["name"].isin(["odd", "tiny-4"])].assign(noise=0.3, threads=1)
        rows["kernel"] = rows.kernel.replace("cublas", "numpy")
        shared = rows.time_us.where(rows.kernel == "numpy", rows.time_us / 10)
        return pd.concat([rows.assign(threads=16, time_us=shared), rows])

    ran = run_notebook("overview", run=changed_run("run", on_a_busy_cpu))

    busy, alone, together = ran.answer.split("\n\n")
    in_f32, in_f16 = (recorded_us("cublas") / recorded_us("perflib"))[["tiny-4", "odd"]]
    assert busy.startswith("The machine was too busy")
    assert f"(1 thread, cold cache): perflib runs at {in_f32:.1f}× the speed of numpy" in alone
    assert f"In f16, which numpy must convert first, the mean is {in_f16:.2f}×" in alone
    assert re.search(r"\(16 threads, cold cache\): perflib reaches [\d.]+ TFLOP/s", together)
    assert "no fair race" in together


@pytest.mark.parametrize(
    ("shape", "card"),
    [
        ("48x500x500x256:f16:NT", "h100"),
        ("1x40x72x90001:bf16", "h100"),  # split along K, and unaligned
        ("9000x8x8x8:f32", "mi300x"),
        ("16x4096x14336:bf16:NT", "h100"),
        ("4096x1536x2048:f8e4m3:NT:experts=128:skew=1:scaling=block", "h100"),
    ],
)
def test_the_derivation_ends_at_the_prediction(shape, card, run_notebook):
    """If this fails, the GPU's equations have changed, and the notebook must follow them."""
    ran = run_notebook("derivation", shape=shape, card=card)

    assert ran.by_hand_us == pytest.approx(perflib.predict(shape, card).predicted_us[0], rel=1e-4)
    assert list(ran.table.by_hand_us) == pytest.approx(list(ran.table.predict_us), abs=0.01)
