// The distributed service, and groups that are made of torch.distributed's members and store.

#include "feedline/reading_service/distributed.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "feedline/reading_service/internal/torch_groups.h"
#include "feedline/reading_service/rendezvous.h"
#include "interpreter.h"

namespace feedline::python {
namespace {

/// A `_ranks.torch_group.StoreRendezvous`.
class StoreRendezvous final : public Rendezvous {
 public:
  explicit StoreRendezvous(nb::handle rendezvous) : rendezvous_(rendezvous) {}

  void post(const std::string& card) override {
    call_python([&] { rendezvous_.get().attr("post")(card); });
  }

  std::optional<std::string> find(int rank) override {
    return call_python(
        [&] { return nb::cast<std::optional<std::string>>(rendezvous_.get().attr("find")(rank)); });
  }

  void clear() {
    call_python([&] { rendezvous_.get().attr("clear")(); });
  }

 private:
  Reference rendezvous_;
};

/// A `_ranks.torch_group.TorchGroup`.
class TorchGroup final : public Group {
 public:
  /// Null for None. Needs the GIL.
  static GroupPtr from(nb::handle group) {
    return group.is_none() ? nullptr : std::make_shared<TorchGroup>(group);
  }

  explicit TorchGroup(nb::handle group)
      : group_(group),
        rank_(nb::cast<int>(group.attr("rank"))),
        size_(nb::cast<int>(group.attr("size"))) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::unique_ptr<Communicator> connect(double timeout, const Poll& poll) const override {
    GroupPtr connected = call_python([&]() -> GroupPtr {
      const nb::object kept = group_.get().attr("connections")();
      if (kept.is_none()) return nullptr;
      return *static_cast<GroupPtr*>(nb::cast<nb::capsule>(kept).data());
    });
    if (!connected) connected = connect_ranks(timeout, poll);
    return connected->connect(timeout, poll);
  }

 private:
  GroupPtr connect_ranks(double timeout, const Poll& poll) const {
    StoreRendezvous rendezvous =
        call_python([&] { return StoreRendezvous(group_.get().attr("open")(timeout)); });
    GroupPtr connected = tcp_group(rendezvous, rank_, size_, timeout, poll);
    rendezvous.clear();
    call_python([&] {
      group_.get().attr("keep")(nb::capsule(new GroupPtr(connected), [](void* kept) noexcept {
        dispose(std::shared_ptr<GroupPtr>(static_cast<GroupPtr*>(kept)));
      }));
    });
    return connected;
  }

  Reference group_;
  int rank_;
  int size_;
};

template <class... Arguments>
GroupPtr find_group(const char* finder, Arguments... arguments) {
  return call_python([&] {
    return TorchGroup::from(package_attribute("_ranks.torch_group", finder)(arguments...));
  });
}

/// `group` is None, a TorchGroup, or the handle of an MPI communicator.
Service distributed_service(double timeout, const std::string& backend, nb::handle group,
                            std::optional<int> rank, std::optional<int> world_size) {
  DistributedOptions options{.timeout = timeout, .rank = rank, .world_size = world_size};
  if (backend == "mpi") options.backend = Backend::kMpi;
  if (backend == "torch") options.backend = Backend::kTorch;
  options.group =
      nb::isinstance<nb::int_>(group) ? mpi_group(nb::cast<int>(group)) : TorchGroup::from(group);
  return DistributedReadingService(std::move(options));
}

const Binding distributed_binding([](nb::module_& module) {
  set_torch_groups(
      {.initialised = [] { return find_group("initialised_group"); },
       .launched = [](int rank, int size) { return find_group("launched_group", rank, size); }});
  module.def("distributed_service", distributed_service, nb::arg("timeout"), nb::arg("backend"),
             nb::arg("group").none(), nb::arg("rank").none(), nb::arg("world_size").none());
});

}  // namespace
}  // namespace feedline::python
