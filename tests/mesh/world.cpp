// The table of collectives on threads, written plainly and apart from the one on MPI.
#include "world.h"

extern "C" {
#include "base/collectives.h"
cinn_status cinn_communicator_of(const cinn_collectives *table, const void *handle, cinn_communicator **communicator);
}

#include <gtest/gtest.h>

#include <atomic>
#include <cmath>
#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace {

std::atomic<bool> failNext;
cinn_device *awareOf;

struct Hub {
  int count, arrived = 0, round = 0;
  std::vector<const void *> offers;
  std::map<int, const void *> letters; // by sender
  std::mutex lock;
  std::condition_variable changed;

  explicit Hub(int ranks) : count(ranks), offers(ranks) {}

  // A hang would be the very fault that these tests look for.
  template <class Ready> void Await(std::unique_lock<std::mutex> &held, Ready ready) {
    changed.notify_all();
    if (changed.wait_for(held, std::chrono::minutes(5), ready)) return;
    ADD_FAILURE() << "a rank waits for ever";
    std::abort();
  }

  void Barrier() {
    std::unique_lock<std::mutex> held(lock);
    int own = round;
    if (++arrived == count) arrived = 0, round++;
    Await(held, [&] { return round != own; });
  }
};

struct Member {
  Hub *hub;
  int rank;
};

cinn_status Open(const void *handle, cinn_membership *membership, cinn_error *) {
  auto *member = new Member(*static_cast<const Member *>(handle));
  *membership = {member, member->rank, member->hub->count, awareOf != nullptr};
  return CINN_OK;
}

void Close(void *state) { delete static_cast<Member *>(state); }

cinn_status Meet(void *state, int64_t *values, int count, cinn_error *) {
  auto [hub, rank] = *static_cast<Member *>(state);
  std::vector<int64_t> own(values, values + count);
  hub->offers[rank] = &own;
  hub->Barrier();
  for (const void *offer : hub->offers)
    for (int i = 0; i < count; i++)
      values[i] = std::max(values[i], static_cast<const std::vector<int64_t> *>(offer)->at(i));
  hub->Barrier();
  return CINN_OK;
}

// Sums and products are made in `Wrapping`.
template <class T, class Wrapping> void Combine(const cinn_collective &job, const void *piece) {
  for (int i = 0; i < job.count; i++) {
    T &a = static_cast<T *>(job.receive)[i], b = static_cast<const T *>(piece)[i];
    if (job.combine == CINN_BY_SUM)
      a = T(Wrapping(a) + Wrapping(b));
    else if (job.combine == CINN_BY_PRODUCT)
      a = T(Wrapping(a) * Wrapping(b));
    else if (std::isnan(double(b)) || (job.combine == CINN_BY_MIN ? b < a : b > a))
      a = b;
  }
}

void CombineAny(const cinn_collective &job, const void *piece) {
  ASSERT_GE(job.dtype.bits, 32);
  bool wide = job.dtype.bits == 64;
  if (job.dtype.code == CINN_DTYPE_FLOAT)
    (wide ? Combine<double, double> : Combine<float, float>)(job, piece);
  else if (job.dtype.code == CINN_DTYPE_INT)
    (wide ? Combine<int64_t, uint64_t> : Combine<int32_t, uint32_t>)(job, piece);
  else
    (wide ? Combine<uint64_t, uint64_t> : Combine<uint32_t, uint32_t>)(job, piece);
}

cinn_status ExchangeOnHost(void *state, const cinn_collective *job, cinn_error *error) {
  auto [hub, rank] = *static_cast<Member *>(state);
  bool fails = failNext;
  hub->offers[rank] = job->send;
  hub->Barrier();
  failNext = false;
  int own = rank / job->stride % job->size;
  size_t bytes = size_t(job->count) * job->dtype.bits / 8;
  for (int other = 0; other < job->size; other++) {
    const char *piece = static_cast<const char *>(hub->offers[rank + (other - own) * job->stride]);
    if (cinn_sends_to_each(job->kind)) piece += own * bytes;
    if (other && !cinn_receives_from_each(job->kind))
      CombineAny(*job, piece);
    else
      memcpy(static_cast<char *>(job->receive) + other * bytes, piece, bytes);
  }
  hub->Barrier();
  return fails ? cinn_fail(error, CINN_DEVICE_ERROR, cinn_location{}, "the cable is cut") : CINN_OK;
}

cinn_status Exchange(void *state, const cinn_collective *job, cinn_error *error) {
  if (!awareOf) return ExchangeOnHost(state, job, error);
  size_t piece = size_t(job->count) * job->dtype.bits / 8;
  std::vector<char> sent(piece * (cinn_sends_to_each(job->kind) ? job->size : 1));
  std::vector<char> received(piece * (cinn_receives_from_each(job->kind) ? job->size : 1));
  cinn_collective staged = *job;
  staged.send = sent.data();
  staged.receive = received.data();
  EXPECT_EQ(cinn_device_copy(awareOf, CINN_TO_HOST, sent.data(), job->send, sent.size(), nullptr), CINN_OK);
  cinn_status status = ExchangeOnHost(state, &staged, error);
  EXPECT_EQ(cinn_device_copy(awareOf, CINN_TO_DEVICE, job->receive, received.data(), received.size(), nullptr),
            CINN_OK);
  return status;
}

cinn_status Transfer(void *state, int from, int, void *data, size_t bytes, cinn_error *) {
  Hub *hub = static_cast<Member *>(state)->hub;
  std::unique_lock<std::mutex> held(hub->lock);
  if (static_cast<Member *>(state)->rank == from) {
    hub->letters[from] = data;
    hub->Await(held, [&] { return !hub->letters[from]; });
    return CINN_OK;
  }
  hub->Await(held, [&] { return hub->letters[from]; });
  memcpy(data, std::exchange(hub->letters[from], nullptr), bytes);
  hub->changed.notify_all();
  return CINN_OK;
}

const cinn_collectives table = {CINN_COLLECTIVES_VERSION, Open, Close, Meet, Exchange, Transfer};

// MPI starts once in a process.
class Launched : public testing::Environment {
public:
  cinn_communicator *world = nullptr;
  void SetUp() override {
    if (!LaunchedRanks()) return;
    ASSERT_EQ(cinn_communicator_open(nullptr, &world), CINN_OK) << cinn_last_error();
  }
  void TearDown() override { cinn_communicator_release(world); }
};

auto *launched = static_cast<Launched *>(testing::AddGlobalTestEnvironment(new Launched));

} // namespace

int LaunchedRanks() {
  const char *count = getenv("OMPI_COMM_WORLD_SIZE");
  return count ? std::stoi(count) : 0;
}

void TakeMemoryOf(cinn_device *device) { awareOf = device; }

void FailNextExchange() { failNext = true; }

void OnRanks(int count, const std::function<void(cinn_communicator *)> &work) {
  if (LaunchedRanks()) {
    ASSERT_EQ(count, LaunchedRanks());
    work(launched->world);
    return;
  }
  Hub hub(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int rank = 0; rank < count; rank++)
    threads.emplace_back([&, rank] {
      Member member = {&hub, rank};
      cinn_communicator *communicator = nullptr;
      ASSERT_EQ(cinn_communicator_of(&table, &member, &communicator), CINN_OK);
      work(communicator);
      cinn_communicator_release(communicator);
    });
  for (auto &thread : threads) thread.join();
}
