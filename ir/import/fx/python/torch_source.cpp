// The functions of torch and the methods of tensors, where they are more than another name for an
// operator. A method without a definition has that of the function. library.h explains the
// language.
#include "ir/import/fx/python/library.h"

namespace graphc::fx::python {

const std::string_view kTorchSource = R"python(
# Sizes and types

def Tensor.size(self, dim=None):
    return self.shape if dim is None else self.shape[dim]
def Tensor.dim(self):
    return self.ndim
def Tensor.ndimension(self):
    return self.ndim
def _product(sizes):
    return sizes[0] * _product(sizes[1:]) if sizes else 1
def torch.numel(input):
    return _product(input if isinstance(input, list) else input.shape)
def Tensor.nelement(self):
    return self.numel()
def _strides(x, count):
    return _strides(x, count - 1) + [x.stride(count - 1)] if count else []
def Tensor.stride(self, dim=None):
    return _strides(self, self.ndim) if dim is None else aten.sym_stride(self, dim)
def Tensor.storage_offset(self):
    return aten.sym_storage_offset(self)
def Tensor.is_contiguous(self, memory_format=torch.contiguous_format):
    return aten.sym_is_contiguous(self, memory_format)

# Conversions

# The arguments are a device, a dtype or a tensor, `non_blocking` and `copy`, as far as given.
@view
def Tensor.to(self, *args, dtype=None, copy=False, memory_format=None):
    if args and not isinstance(args[0], dtype) and not isinstance(args[0], Tensor): args = args[1:]
    if args and isinstance(args[0], Tensor): dtype = args[0].dtype
    if args and isinstance(args[0], dtype): dtype = args[0]
    if len(args) > 2: copy = args[2]
    return aten.to.dtype_layout(self, dtype=dtype, copy=copy, memory_format=memory_format)
def _named_type(name):
    return [torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int32,
            torch.int16, torch.int8, torch.uint8, torch.bool][_position(
        name, "torch.FloatTensor", "torch.DoubleTensor", "torch.HalfTensor", "torch.BFloat16Tensor",
        "torch.LongTensor", "torch.IntTensor", "torch.ShortTensor", "torch.CharTensor",
        "torch.ByteTensor", "torch.BoolTensor", "torch.cuda.FloatTensor", "torch.cuda.DoubleTensor",
        "torch.cuda.HalfTensor", "torch.cuda.BFloat16Tensor", "torch.cuda.LongTensor",
        "torch.cuda.IntTensor", "torch.cuda.ShortTensor", "torch.cuda.CharTensor",
        "torch.cuda.ByteTensor", "torch.cuda.BoolTensor") % 10]
@view
def Tensor.type(self, dtype, non_blocking=False):
    return self.to(_named_type(dtype) if isinstance(dtype, str) else dtype)
@view
def Tensor.float(self, memory_format=None):
    return self.to(torch.float32, memory_format=memory_format)
@view
def Tensor.double(self, memory_format=None):
    return self.to(torch.float64, memory_format=memory_format)
@view
def Tensor.half(self, memory_format=None):
    return self.to(torch.float16, memory_format=memory_format)
@view
def Tensor.bfloat16(self, memory_format=None):
    return self.to(torch.bfloat16, memory_format=memory_format)
@view
def Tensor.long(self, memory_format=None):
    return self.to(torch.int64, memory_format=memory_format)
@view
def Tensor.int(self, memory_format=None):
    return self.to(torch.int32, memory_format=memory_format)
@view
def Tensor.short(self, memory_format=None):
    return self.to(torch.int16, memory_format=memory_format)
@view
def Tensor.char(self, memory_format=None):
    return self.to(torch.int8, memory_format=memory_format)
@view
def Tensor.byte(self, memory_format=None):
    return self.to(torch.uint8, memory_format=memory_format)
@view
def Tensor.bool(self, memory_format=None):
    return self.to(torch.bool, memory_format=memory_format)
@view
def Tensor.cfloat(self, memory_format=None):
    return self.to(torch.complex64, memory_format=memory_format)
@view
def Tensor.cdouble(self, memory_format=None):
    return self.to(torch.complex128, memory_format=memory_format)
@view
def Tensor.cpu(self, memory_format=None):
    return self.to(memory_format=memory_format)
@view
def Tensor.cuda(self, device=None, non_blocking=False, memory_format=None):
    return self.to(memory_format=memory_format)
@view
def Tensor.requires_grad_(self, requires_grad=True):
    return self
@view
def torch._C._autograd._get_data_attr(input):
    return input.detach()

# New tensors

def torch.tensor(data, dtype=None):
    return data.to(dtype=dtype, copy=True) if isinstance(data, Tensor) else _tensor_of(data, dtype)
def torch._refs.tensor(data, dtype=None):
    return torch.tensor(data, dtype)
@view
def torch.as_tensor(data, dtype=None, device=None):
    return data.to(dtype=dtype) if isinstance(data, Tensor) else _tensor_of(data, dtype)
@view
def torch.asarray(obj, dtype=None, copy=None):
    return torch.tensor(obj, dtype) if copy else torch.as_tensor(obj, dtype)
def Tensor.new_tensor(self, data, dtype=None):
    return torch.tensor(data, self.dtype if dtype is None else dtype)
# A list holds the elements, and other numbers are sizes.
def _legacy_tensor(dtype, args):
    if not args: return torch.zeros([0], dtype=dtype)
    if isinstance(args[0], list) or isinstance(args[0], Tensor): return torch.tensor(args[0], dtype)
    return torch.zeros(args, dtype=dtype)
def Tensor.new(self, *args):
    return _legacy_tensor(self.dtype, args)
def torch.Tensor(*args):
    return _legacy_tensor(torch.float32, args)
def torch.FloatTensor(*args):
    return _legacy_tensor(torch.float32, args)
def torch.LongTensor(*args):
    return _legacy_tensor(torch.int64, args)
def torch.IntTensor(*args):
    return _legacy_tensor(torch.int32, args)
def torch.BoolTensor(*args):
    return _legacy_tensor(torch.bool, args)
@random
def torch.randint_like(input, *bounds, dtype=None):
    return torch.randint(0 if len(bounds) == 1 else bounds[0], bounds[-1], input.shape,
                         dtype=input.dtype if dtype is None else dtype)

# Views and lists of tensors

def _listed(tensors):
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list) else tensors
@view
def torch.split(tensor, split_size_or_sections, dim=0):
    if isinstance(split_size_or_sections, list): return aten.split_with_sizes(
        tensor, split_size_or_sections, dim)
    return aten.split.Tensor(tensor, split_size_or_sections, dim)
@view
def Tensor.split(self, split_size, dim=0):
    return torch.split(self, split_size, dim)
# A dump omits the pieces that nothing reads, so it does not show how many a varying size gave.
@view
def torch.chunk(input, chunks, dim=0):
    size = input.size(dim)
    if isinstance(size, int): return aten.chunk(input, chunks, dim)
    length = (size + chunks - 1) // chunks
    last = size - length * (chunks - 1)
    checked = torch._assert((last > 0) | (size == 0), "the axis is too short for so many chunks")
    return aten.split_with_sizes(input, [length] * (chunks - 1) + [last], dim)
@view
def torch.tensor_split(input, indices_or_sections, dim=0):
    parts = indices_or_sections
    if isinstance(parts, Tensor) and parts.ndim == 1: parts = parts.unbind()
    if isinstance(parts, list): return aten.tensor_split.indices(input, parts, dim)
    return aten.tensor_split.sections(input, parts, dim)
@view
def torch.hsplit(input, indices_or_sections):
    return torch.tensor_split(input, indices_or_sections, 0 if input.ndim == 1 else 1)
@view
def torch.vsplit(input, indices_or_sections):
    return torch.tensor_split(input, indices_or_sections, 0)
@view
def torch.dsplit(input, indices_or_sections):
    return torch.tensor_split(input, indices_or_sections, 2)
@view
def torch.meshgrid(*tensors, indexing=None):
    return aten.meshgrid.indexing(_listed(tensors), indexing)
@view
def torch.broadcast_tensors(*tensors):
    return aten.broadcast_tensors(_listed(tensors))
def torch.cartesian_prod(*tensors):
    return aten.cartesian_prod(_listed(tensors))
def torch.repeat_interleave(input, repeats=None, dim=None, output_size=None):
    if repeats is None: return aten.repeat_interleave.Tensor(input, output_size)
    return aten.repeat_interleave.self_Tensor(input, repeats, dim, output_size)

# Selection

def Tensor.where(self, condition, other):
    return torch.where(condition, self, other)
def torch.nonzero(input, as_tuple=False):
    return aten.nonzero_numpy(input) if as_tuple else aten.nonzero(input)
def torch.unique(input, sorted=True, return_inverse=False, return_counts=False, dim=None):
    if dim is None: all = aten._unique2(input, sorted, return_inverse, return_counts)
    if dim is not None: all = aten.unique_dim(input, dim, sorted, return_inverse, return_counts)
    if not return_inverse and not return_counts: return all[0]
    return all[:1] + (all[1:2] if return_inverse else []) + (all[2:] if return_counts else [])
def torch.msort(input):
    return input.sort(0)[0]

# Products and norms

def torch.einsum(equation, *operands):
    return aten.einsum(equation, _listed(operands))
def _range(start, stop):
    return [start] + _range(start + 1, stop) if start < stop else []
def torch.tensordot(a, b, dims=2):
    if isinstance(dims, list): return aten.tensordot(a, b, dims[0], dims[1])
    return aten.tensordot(a, b, _range(-dims, 0), _range(0, dims))
def torch.cdist(x1, x2, p=2.0, compute_mode=None):
    return aten.cdist(x1, x2, p)
def torch.norm(input, p="fro", dim=None, keepdim=False, out=None, dtype=None):
    return aten.linalg_vector_norm(input, 2 if p is None else p, dim, keepdim, dtype)
def Tensor.norm(self, p="fro", dim=None, keepdim=False, dtype=None):
    return torch.norm(self, p, dim, keepdim, dtype=dtype)

# Signals

def torch.stft(input, n_fft, hop_length=None, win_length=None, window=None, center=True,
               pad_mode="reflect", normalized=False, onesided=None, return_complex=None,
               align_to_window=None):
    return aten.stft.center(input, n_fft, hop_length, win_length, window, center, pad_mode,
                            normalized, onesided, return_complex, align_to_window)

# Assertions

def torch._assert(condition, message="an assertion failed"):
    if not isinstance(message, str): message = "an assertion failed"
    if isinstance(condition, Tensor): return aten._assert_async.msg(condition, message)
    return aten._assert_scalar(condition, message)
def torch._check(cond, message=None):
    return torch._assert(cond, message)
def torch._check_is_size(i, message=None, max=None):
    return aten.sym_constrain_range_for_size(i, None, max)
)python";

}  // namespace graphc::fx::python
