// A kind of job: tiles of groups, numbered with no gaps, so that persistent workgroups get equal
// shares. Only the device knows how many there are. Each wave counts them for itself, with a lane
// for each few groups, and so takes no LDS and waits for no other wave.
#include "../shared/jobs.h"
#include "engine.h"

#if HAS_OFFSETS
template <int height, int width, int height_step>
struct CountedGroupJobs {
  u32 through;  // the jobs of this lane's groups and of all before them
  u32 total;

  static DEVICE u32 groups_a_lane(const Arguments& args) {
    return ceil_div(args.groups, WAVE_SIZE);
  }
  static DEVICE u32 tiles_down(GroupRows rows) { return (rows.count + (height - 1u)) / height; }
  static DEVICE u32 jobs_of(const Arguments& args, GroupRows rows) {
    return tiles_down(rows) * (((u32)args.n + width - 1) / width);
  }

  // Offsets that go back and forth could make the count wrap, so it stops at the schedule's.
  DEVICE CountedGroupJobs(const Arguments& args) : through(0) {
    const u32 first = lane_id() * groups_a_lane(args), most = args.schedule.jobs;
    const u32 end = smaller<u32>(first + groups_a_lane(args), args.groups);
    PARTLY_UNROLLED (u32 group = first; group < end; group++)
      through = smaller(through + jobs_of(args, rows_of_group(&args, group)), most);
    UNROLLED (int back = 1; back < WAVE_SIZE; back *= 2) {
      const u32 before = from_lane(through, lane_id() - back);
      if (lane_id() >= back) through = smaller(through + before, most);
    }
    total = uniform(from_lane(through, WAVE_SIZE - 1));
  }

  DEVICE u32 count(const Arguments&) const { return total; }

  // The whole wave asks at once. Within a group, jobs walk in bands as `TileJobs` do, and its tiles
  // share its rows evenly, in multiples of `height_step`.
  DEVICE Job at(const Arguments& args, u32 index) const {
    if (index >= total) return {};
    const u32 lane = lanes_where(through <= index), before = from_lane(through, lane - 1);
    u32 group = lane * groups_a_lane(args);
    index -= lane ? before : 0;
    GroupRows rows = rows_of_group(&args, group);
    ROLLED (; index >= jobs_of(args, rows) && group + 1 < args.groups;) {
      index -= jobs_of(args, rows);
      rows = rows_of_group(&args, ++group);
    }
    const u32 band_rows = args.schedule.band_rows.value;
    const u32 top = divide(index, args.schedule.band) * band_rows;
    const u32 tall = smaller(tiles_down(rows) - top, band_rows);
    const u32 steps = (rows.count - 1) / larger<int>(tiles_down(rows), 1) / height_step + 1;
    const u32 share = smaller<u32>(steps * height_step, height);
    const u32 row = uniform((top + index % tall) * share), column = uniform(index / tall * width);
    return {uniform(group),
            0,
            uniform(rows.first + row),
            column,
            0,
            (int)uniform(smaller<int>(rows.count - row, share)),
            (int)(args.n - column),
            (int)args.k};
  }
};
#endif
