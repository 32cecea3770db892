// Tensors to and from NumPy and torch, without a copy and without linking to either.

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include <string_view>

#include "convert.h"
#include "cuda_tensors.h"
#include "feedline/core/dlpack.h"
#include "feedline/core/errors.h"

namespace feedline::python {
namespace {

/// Whether `object`'s exact type is `module.name`. It never imports the module.
bool has_type(nb::handle object, const char* module, const char* name, PyObject*& known) {
  if (known == nullptr) {
    PyObject* loaded = PyDict_GetItemString(PyImport_GetModuleDict(), module);
    if (loaded != nullptr && nb::hasattr(loaded, name))
      known = nb::getattr(loaded, name).release().ptr();
  }
  return object.type().ptr() == known;
}

/// The type of a buffer's elements, if they are plain numbers in this machine's byte order.
std::optional<DType> dtype_in(const Py_buffer& buffer) {
  const std::string_view format = buffer.format;
  const auto like = [&](DType kind) {
    return dtype_from_dlpack(dlpack_code(kind), static_cast<std::uint8_t>(8 * buffer.itemsize));
  };
  if (format == "Zf" || format == "Zd") return like(DType::kComplex64);
  if (format.size() != 1) return std::nullopt;
  if (format == "?") return DType::kBool;
  if (format.find_first_of("bhilq") == 0) return like(DType::kInt8);
  if (format.find_first_of("BHILQ") == 0) return like(DType::kUInt8);
  if (format.find_first_of("efd") == 0) return like(DType::kFloat32);
  return std::nullopt;
}

/// The size of the array that `array` is a view of, if nothing else uses that.
std::size_t bytes_behind(nb::handle array, Framework framework) {
  static PackageAttribute owned("_objects", "owned_bytes");
  const nb::object base = array.attr(framework == Framework::kNumpy ? "base" : "_base");
  // The references are the view's, and this one.
  if (base.is_none() || Py_REFCNT(base.ptr()) > 2) return 0;
  return nb::cast<std::size_t>(owned.get()(base));
}

/// The array itself keeps the memory alive, so releasing it never needs another library's lock.
Tensor view_of(nb::handle array, Framework framework, std::byte* data, TensorSpec spec,
               Shape strides) {
  ObjectPtr original = wrap_opaque(array, bytes_behind(array, framework));
  Buffer storage(original, data, spec.nbytes());
  Tensor tensor(std::move(storage), spec.dtype, std::move(spec.shape), std::move(strides));
  tensor.set_origin(framework, std::move(original));
  return tensor;
}

std::optional<Tensor> view_numpy(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  auto dtype = dtype_in(buffer);
  Shape shape(buffer.shape, buffer.shape + buffer.ndim);
  Shape strides;
  for (int axis = 0; axis < buffer.ndim && dtype; ++axis) {
    if (buffer.strides[axis] % buffer.itemsize != 0) dtype.reset();
    strides.push_back(buffer.strides[axis] / buffer.itemsize);
  }
  auto* data = static_cast<std::byte*>(buffer.buf);
  PyBuffer_Release(&buffer);
  if (!dtype) return std::nullopt;
  return view_of(array, Framework::kNumpy, data, {*dtype, std::move(shape)}, std::move(strides));
}

std::optional<Tensor> view_torch(nb::handle tensor) {
  static PackageAttribute share("_objects", "share_tensor");
  const nb::object capsule = share.get()(tensor);
  if (capsule.is_none()) return std::nullopt;
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  if (managed == nullptr) throw nb::python_error();
  PyCapsule_SetName(capsule.ptr(), "used_dltensor");
  try {
    const Tensor shared = from_dlpack(managed);
    return view_of(tensor, Framework::kTorch, shared.storage().data(), shared.spec(),
                   shared.strides());
  } catch (const TypeError&) {
    return std::nullopt;
  }
}

/// A bare capsule takes the shortest way through torch.
nb::object export_to_torch(const Tensor& tensor) {
  static PyObject* import_capsule = nullptr;
  if (import_capsule == nullptr) {
    import_capsule =
        nb::getattr(nb::module_::import_("torch.utils.dlpack"), "from_dlpack").release().ptr();
  }
  return nb::handle(import_capsule)(to_capsule(tensor));
}

nb::object export_to_numpy(const Tensor& tensor) {
  const nb::capsule owner(new Buffer(tensor.storage()),
                          [](void* storage) noexcept { delete static_cast<Buffer*>(storage); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const Shape strides = tensor.strides();
  const nb::dlpack::dtype dtype{dlpack_code(tensor.dtype()),
                                static_cast<std::uint8_t>(8 * item_size(tensor.dtype())), 1};
  return nb::ndarray<nb::numpy>(tensor.storage().data(), shape.size(), shape.data(), owner,
                                strides.data(), dtype, nb::device::cpu::value)
      .cast(nb::rv_policy::reference);
}

}  // namespace

nb::object to_capsule(const Tensor& tensor) {
  nb::object capsule = nb::steal(PyCapsule_New(to_dlpack(tensor), "dltensor", [](PyObject* unused) {
    if (PyCapsule_IsValid(unused, "dltensor") == 0) return;
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(unused, "dltensor"));
    managed->deleter(managed);
  }));
  if (!capsule.is_valid()) throw nb::python_error();
  return capsule;
}

std::optional<Tensor> view_array(nb::handle object) {
  static PyObject* ndarray = nullptr;
  static PyObject* tensor = nullptr;
  if (has_type(object, "numpy", "ndarray", ndarray)) return view_numpy(object);
  if (has_type(object, "torch", "Tensor", tensor)) return view_torch(object);
  return std::nullopt;
}

nb::object to_array(const Tensor& tensor, Framework tensors) {
  if (tensor.device()) return to_device_array(tensor, tensors);
  if (tensor.original()) return nb::borrow(unwrap_object(*tensor.original()));
  if (tensor.framework() != Framework::kEngine) tensors = tensor.framework();
  if (tensors == Framework::kTorch) return export_to_torch(tensor);
  if (tensor.dtype() == DType::kBFloat16) {
    throw TypeError("NumPy has no bfloat16. Pass tensors=\"torch\" to DataLoader.");
  }
  nb::object array = export_to_numpy(tensor);
  // These arrive as `longlong`, whose scalars are no instances of `numpy.int64`.
  if (tensor.dtype() == DType::kInt64) return array.attr("view")("l");
  if (tensor.dtype() == DType::kUInt64) return array.attr("view")("L");
  return array;
}

Framework default_tensors() {
  if (const Call* call = Call::current()) return call->tensors();
  return nb::cast<bool>(package_attribute("_objects", "has_torch")()) ? Framework::kTorch
                                                                      : Framework::kNumpy;
}

}  // namespace feedline::python
