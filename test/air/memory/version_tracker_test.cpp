#include "air/dag/version_tracker.h"

#include <thread>
#include <vector>

#include "test/support/failure.h"

namespace air::dag {
namespace {

TEST(VersionTracker, AWriteMakesAnEarlierVersionStale) {
  VERSION_TRACKER tracker;
  const TRACKED_TENSOR tensor = tracker.Register_tensor();
  const TRACKED_TENSOR other = tracker.Register_tensor();
  tracker.Check_version(tensor.Id(), 0);
  EXPECT_EQ(tracker.Bump_version(tensor.Id()), 1U);
  EXPECT_EQ(tracker.Get_version(tensor.Id()), 1U);
  EXPECT_EQ(tracker.Get_version(other.Id()), 0U);
  EXPECT_FAILS_WITH(tracker.Check_version(tensor.Id(), 0, "mul"), "mul expects version 0, but finds version 1");
}

TEST(VersionTracker, AViewSharesItsBaseAndOutlivesIt) {
  VERSION_TRACKER tracker;
  TRACKED_TENSOR base = tracker.Register_tensor();
  const TRACKED_TENSOR view = tracker.Register_view(base);
  tracker.Bump_version(view.Id());
  EXPECT_EQ(tracker.Get_version(base.Id()), 1U);
  tracker.Unregister_tensor(base);
  tracker.Unregister_tensor(base);
  EXPECT_EQ(tracker.Get_version(view.Id()), 1U);
  EXPECT_FAILS_WITH((void)tracker.Register_view(base), "not tracked");
}

TEST(VersionTracker, ASlotIsReleasedWithItsOwnerAndAnOldIdDoesNotReachItsHeir) {
  VERSION_TRACKER tracker;
  TENSOR_ID old;
  {
    const TRACKED_TENSOR gone = tracker.Register_tensor();
    old = gone.Id();
    tracker.Bump_version(old);
  }
  const TRACKED_TENSOR heir = tracker.Register_tensor();
  ASSERT_EQ(heir.Id().slot, old.slot);
  EXPECT_EQ(tracker.Bump_version(old), 0U);
  EXPECT_EQ(tracker.Get_version(heir.Id()), 0U);
  EXPECT_EQ(tracker.Get_version(TENSOR_ID{}), 0U);
  EXPECT_FAILS_WITH(tracker.Check_version(old, 0), "no longer tracked");
}

TEST(VersionTracker, ThreadsLoseNoWriteAndNeverShareASlot) {
  constexpr uint32_t THREADS = 4;
  constexpr uint32_t STEPS = 6000;  // Enough to need several blocks.
  VERSION_TRACKER tracker;
  const TRACKED_TENSOR shared = tracker.Register_tensor();
  const auto work = [&] {
    std::vector<TRACKED_TENSOR> held;
    for (uint32_t step = 0; step < STEPS; ++step) {
      tracker.Bump_version(tracker.Register_view(shared).Id());
      TRACKED_TENSOR own = tracker.Register_tensor();
      ASSERT_EQ(tracker.Bump_version(own.Id()), 1U);
      if (step % 2 == 0) held.push_back(std::move(own));
    }
    for (const TRACKED_TENSOR& tensor : held) ASSERT_EQ(tracker.Get_version(tensor.Id()), 1U);
  };
  std::vector<std::thread> threads(THREADS);
  for (std::thread& thread : threads) thread = std::thread(work);
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(tracker.Get_version(shared.Id()), THREADS * STEPS);
}

}  // namespace
}  // namespace air::dag
