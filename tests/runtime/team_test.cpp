#include "crew.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <deque>
#include <functional>
#include <gtest/gtest.h>
#include <random>
#include <thread>

namespace {

using namespace std::chrono_literals;

struct Launch {
  int64_t grid_x, grid_y, block_x;
  std::function<void(int64_t x, int64_t y, int64_t worker)> task;
};

void Call(int threads, std::vector<Launch> launches) {
  auto kernel = [](void **parameters, int64_t x, int64_t y, int64_t worker) {
    (*static_cast<Launch **>(parameters[0]))->task(x, y, worker);
  };
  std::vector<crew_launch> plain;
  for (Launch &launch : launches) plain.push_back({kernel, &launch, launch.grid_x, launch.grid_y, launch.block_x});
  EXPECT_TRUE(crew_run(threads, plain.data(), static_cast<int>(plain.size())));
}

// On a thread of its own, which has seen no crowding and so gets all the threads that it asks for.
void FreshCall(int threads, const std::vector<Launch> &launches) { std::thread(Call, threads, launches).join(); }

// Gives up at last, so that a test fails and does not hang.
bool Await(const std::function<bool()> &condition) {
  for (int turn = 0; turn < 100000 && !condition(); turn++) std::this_thread::sleep_for(100us);
  return condition();
}

// Its tasks can end only if they all run at once.
Launch Meeting(int threads, std::atomic<int> &arrived, const std::function<void(int64_t)> &then = {}) {
  return {threads, 1, threads, [threads, &arrived, then](int64_t, int64_t, int64_t worker) {
            arrived++;
            EXPECT_TRUE(Await([&] { return arrived == threads; }));
            if (then) then(worker);
          }};
}

void CheckRandomLaunches(int threads, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Launch> launches;
  std::deque<std::vector<int>> runs;
  std::vector<std::atomic<bool>> busy(threads);
  std::atomic<int64_t> finished = 0;
  int64_t total = 0;
  for (int i = 0; i < 300; i++) {
    int64_t grid_x = random() % 40, grid_y = 1 + random() % 3, block_x = 1 + random() % 7;
    std::vector<int> &own = runs.emplace_back(grid_x * grid_y);
    launches.push_back({grid_x, grid_y, block_x, [=, &own, &busy, &finished](int64_t x, int64_t y, int64_t worker) {
                          ASSERT_TRUE(worker >= 0 && worker < block_x && worker < threads);
                          ASSERT_TRUE(x >= 0 && x < grid_x && y >= 0 && y < grid_y);
                          EXPECT_GE(finished, total) << "an earlier launch is not over";
                          EXPECT_FALSE(busy[worker].exchange(true)) << "two threads are one worker";
                          own[x * grid_y + y]++;
                          if ((x + i) % 64 == 0) std::this_thread::sleep_for(1us); // lets others in, on any machine
                          busy[worker] = false;
                          finished++;
                        }});
    total += grid_x * grid_y;
  }
  Call(threads, launches);
  for (const std::vector<int> &own : runs) EXPECT_EQ(own, std::vector<int>(own.size(), 1));
}

TEST(Team, RunsEachTaskOnceAndLaunchesInOrder) {
  for (int threads : {1, 2, 3, 5}) CheckRandomLaunches(threads, threads);
}

TEST(Team, ServesCallersAtOnce) {
  std::thread other(CheckRandomLaunches, 3, 1);
  CheckRandomLaunches(2, 2);
  other.join();
}

TEST(Team, ServesACallerInsideOpenMp) {
  std::atomic<int> arrived = 0;
  FreshCall(2, {Meeting(2, arrived, [](int64_t worker) { CheckRandomLaunches(3, worker); })});
  EXPECT_EQ(arrived, 2);
}

TEST(Team, LeavesSmallCallsToTheCaller) {
  int tasks = 0;
  auto task = [&](int64_t, int64_t, int64_t) { tasks += !crew_is_gathered(); };
  FreshCall(3, {{4, 1, 1, task}, {1, 1, 8, task}});
  EXPECT_EQ(tasks, 5);
}

TEST(Team, SleepersWakeForTheNextLaunch) {
  std::atomic<int> first = 0, second = 0;
  Launch nap = {1, 1, 1, [](int64_t, int64_t, int64_t) { std::this_thread::sleep_for(5ms); }};
  FreshCall(3, {Meeting(3, first, [](int64_t worker) { std::this_thread::sleep_for(worker * 3ms); }), nap,
                Meeting(3, second), nap});
  EXPECT_EQ(second, 3);
}

TEST(Team, StealsFromAThreadThatIsStuckInATask) {
  std::atomic<int> by_others = 0;
  std::atomic<bool> is_stuck = false;
  FreshCall(2, {{16, 1, 2, [&](int64_t x, int64_t, int64_t worker) {
                   if (worker == 1 && !is_stuck.exchange(true)) {
                     EXPECT_EQ(x, 8) << "it starts in its own share";
                     EXPECT_TRUE(Await([&] { return by_others == 15; }));
                   } else {
                     EXPECT_TRUE(Await([&] { return is_stuck.load(); }));
                     by_others += worker == 0;
                   }
                 }}});
  EXPECT_EQ(by_others, 15);
}

std::atomic<bool> is_held, is_released;

// A signal's handler stands in for the system taking the thread's core away.
TEST(Team, AnAbsentThreadDelaysNoLaunch) {
  is_held = is_released = false;
  auto old_handler = std::signal(SIGUSR1, [](int) {
    is_held = true;
    Await([] { return is_released.load(); });
    is_held = false;
  });
  pthread_t follower{};
  std::atomic<int> arrived = 0, while_held = 0;
  std::vector<Launch> launches = {Meeting(2, arrived, [&](int64_t worker) {
    if (worker == 1) follower = pthread_self();
  })};
  launches.push_back({1, 1, 1, [&](int64_t, int64_t, int64_t) {
                        pthread_kill(follower, SIGUSR1);
                        Await([] { return is_held.load(); });
                      }});
  launches.insert(launches.end(), 10, {8, 1, 2, [&](int64_t, int64_t, int64_t) { while_held += is_held; }});
  launches.push_back({1, 1, 1, [](int64_t, int64_t, int64_t) { is_released = true; }});
  FreshCall(2, launches);
  std::signal(SIGUSR1, old_handler);
  EXPECT_EQ(while_held, 80);
}

constexpr int64_t kMillisecond = 1000000;

// Makes calls that take those times until the team shrinks, or for a second. Returns the threads that it then has.
int ThreadsAfter(cinn_crowding &crowding, int64_t &now, int64_t worked, int64_t waited) {
  int threads = cinn_crowding_allows(&crowding, 8, now);
  for (int64_t end = now + 1000 * kMillisecond; now < end && cinn_crowding_allows(&crowding, 8, now) == threads;)
    cinn_crowding_note(&crowding, threads, worked, waited, now += worked + waited);
  return cinn_crowding_allows(&crowding, 8, now);
}

TEST(Crowding, ShortCallsThatWaitLongLoseThreadsForAWhile) {
  cinn_crowding crowding{};
  int64_t now = 1;
  for (int threads : {4, 2, 1}) EXPECT_EQ(ThreadsAfter(crowding, now, kMillisecond / 10, 4 * kMillisecond), threads);
  EXPECT_EQ(cinn_crowding_allows(&crowding, 8, now + 1000 * kMillisecond), 8);
}

TEST(Crowding, LongCallsAndRareWaitsLoseNone) {
  cinn_crowding crowding{};
  int64_t now = 1;
  EXPECT_EQ(ThreadsAfter(crowding, now, 20 * kMillisecond, 4 * kMillisecond), 8);
  for (int i = 0; i < 10; i++) {
    cinn_crowding_note(&crowding, 8, kMillisecond / 10, 8 * kMillisecond, now);
    EXPECT_EQ(ThreadsAfter(crowding, now, kMillisecond / 10, kMillisecond / 200), 8);
  }
}

} // namespace
