#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <utility>

// Scoped use of the GIL, and safe ownership of Python objects. No thread is joined and no lock is
// waited for while it is held.

namespace feedline::python {

namespace nb = nanobind;

/// Owns a Python object, and may be destroyed on any thread. Without the GIL it leaves the release
/// to the next thread that has it, so it never waits.
class Reference {
 public:
  explicit Reference(nb::handle object) : object_(object.inc_ref().ptr()) {}
  ~Reference();
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  nb::handle get() const noexcept { return object_; }

 private:
  PyObject* object_;
};

using ReferencePtr = std::shared_ptr<const Reference>;

/// Holds the GIL while it exists, on any thread, whether or not the thread had it.
class WithGil {
 public:
  /// A thread of the loader's own keeps its Python state between calls, for speed and so that
  /// `threading.local` works. A pool's thread must not, as it may outlive the interpreter.
  enum class Thread : unsigned char { kAny, kOwn };

  explicit WithGil(Thread thread = Thread::kAny);
  ~WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;

  /// Whether the engine called the Python code that this thread is running.
  static bool active() noexcept;

 private:
  Thread thread_;
  PyGILState_STATE state_;
};

/// Releases the GIL while it exists. Also serves as `nb::call_guard<WithoutGil>`.
class WithoutGil {
 public:
  WithoutGil() noexcept;
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_;
};

/// Destroys something that joins threads. The garbage collector may ask for that on one of those
/// very threads, and then it is left to the main one. Needs the GIL.
void dispose(std::shared_ptr<void> owner) noexcept;

/// Destroys what `dispose` has put off. Needs the GIL.
void dispose_pending() noexcept;

/// A name in one of the package's own modules, such as ("_errors", "DataError"). Needs the GIL.
nb::object package_attribute(const char* module, const char* name);

/// The same, looked up once. Unlike a static that is initialised by the look-up, it holds no lock
/// while the import may give up the GIL.
class PackageAttribute {
 public:
  constexpr PackageAttribute(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() {
    if (found_ == nullptr) found_ = package_attribute(module_, name_).release().ptr();
    return found_;
  }

 private:
  const char* module_;
  const char* name_;
  PyObject* found_ = nullptr;
};

/// Throws the current Python error as a ForeignError, which any thread may handle.
[[noreturn]] void throw_foreign(const nb::python_error& error);

/// Runs `call` under the GIL, and turns a Python exception into a ForeignError.
template <class F>
auto call_python(const F& call, WithGil::Thread thread = WithGil::Thread::kAny) {
  const WithGil gil(thread);
  try {
    return call();
  } catch (const nb::python_error& error) {
    throw_foreign(error);
  }
}

/// Throws if a signal handler raises, as on Ctrl-C. For waits without the GIL.
void check_signals();

}  // namespace feedline::python
