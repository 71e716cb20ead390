// torch.nn.functional, where it is more than another name for an operator. library.h explains the
// language.
#include "ir/import/fx/python/library.h"

namespace graphc::fx::python {

const std::string_view kFunctionalSource = R"python(
# Activations

def F.relu(input, inplace=False):
    return aten.relu(input)
def F.relu6(input, inplace=False):
    return aten.relu6(input)
def F.selu(input, inplace=False):
    return aten.selu(input)
def F.silu(input, inplace=False):
    return aten.silu(input)
def F.mish(input, inplace=False):
    return aten.mish(input)
def F.hardswish(input, inplace=False):
    return aten.hardswish(input)
def F.hardsigmoid(input, inplace=False):
    return aten.hardsigmoid(input)
def F.hardtanh(input, min_val=-1.0, max_val=1.0, inplace=False):
    return aten.hardtanh(input, min_val, max_val)
def F.elu(input, alpha=1.0, inplace=False):
    return aten.elu(input, alpha)
def F.celu(input, alpha=1.0, inplace=False):
    return aten.celu(input, alpha)
def F.leaky_relu(input, negative_slope=0.01, inplace=False):
    return aten.leaky_relu(input, negative_slope)
def F.rrelu(input, lower=0.125, upper=0.3333333333333333, training=False, inplace=False):
    return aten.rrelu(input, lower, upper, training)
def F._threshold(input, threshold, value, inplace=False):
    return aten.threshold(input, threshold, value)
def F.threshold(input, threshold, value, inplace=False):
    return aten.threshold(input, threshold, value)
def F.logsigmoid(input):
    return aten.log_sigmoid(input)
def F.softsign(input):
    return input / (input.abs() + 1)
def F.tanhshrink(input):
    return input - input.tanh()

def _softmax_axis(input, dim):
    if dim is not None: return dim
    return 0 if input.ndim < 2 or input.ndim == 3 else 1
def F.softmax(input, dim=None, _stacklevel=3, dtype=None):
    return aten.softmax(input, _softmax_axis(input, dim), dtype)
def F.softmin(input, dim=None, _stacklevel=3, dtype=None):
    return aten.softmax(-input, _softmax_axis(input, dim), dtype)
def F.log_softmax(input, dim=None, _stacklevel=3, dtype=None):
    return aten.log_softmax(input, _softmax_axis(input, dim), dtype)
@random
def F.gumbel_softmax(logits, tau=1, hard=False, eps=1e-10, dim=-1):
    soft = ((logits - (-torch.rand_like(logits).log()).log()) / tau).softmax(dim)
    return torch.zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1.0) if hard else soft

# Dropout

@view
@random
def F.dropout(input, p=0.5, training=True, inplace=False):
    return aten.dropout(input, p, training)
def _drop_channels(input, p, training, batched_rank):
    if not training or input.ndim == batched_rank: return aten.feature_dropout(input, p, training)
    return aten.feature_dropout(input[None], p, training)[0]
@view
@random
def F.dropout1d(input, p=0.5, training=True, inplace=False):
    return _drop_channels(input, p, training, 3)
@view
@random
def F.dropout2d(input, p=0.5, training=True, inplace=False):
    return aten.feature_dropout(input, p, training)
@view
@random
def F.dropout3d(input, p=0.5, training=True, inplace=False):
    return _drop_channels(input, p, training, 5)
@view
def F.alpha_dropout(input, p=0.5, training=False, inplace=False):
    return aten.alpha_dropout(input, p, training)
@view
def F.feature_alpha_dropout(input, p=0.5, training=False, inplace=False):
    return aten.feature_alpha_dropout(input, p, training)

# Embeddings

def _refuse_max_norm():
    return _refuse("max_norm changes the table as it is read", "renormalize it beforehand")
def F.embedding(input, weight, padding_idx=None, max_norm=None, norm_type=2.0,
                scale_grad_by_freq=False, sparse=False):
    if max_norm is not None: return _refuse_max_norm()
    return aten.embedding(weight, input)
def F.embedding_bag(input, weight, offsets=None, max_norm=None, norm_type=2,
                    scale_grad_by_freq=False, mode="mean", sparse=False, per_sample_weights=None,
                    include_last_offset=False, padding_idx=None):
    if max_norm is not None: return _refuse_max_norm()
    if input.ndim == 2: offsets = torch.arange(input.size(0)) * input.size(1)
    if per_sample_weights is not None: per_sample_weights = per_sample_weights.flatten()
    if padding_idx is not None: padding_idx = padding_idx % weight.size(0)
    return aten.embedding_bag.padding_idx(
        weight, input.flatten(), offsets, False, _position(mode, "sum", "mean", "max"), False,
        per_sample_weights, include_last_offset and input.ndim == 1, padding_idx)[0]

# Normalization

@statistics
def F.batch_norm(input, running_mean, running_var, weight=None, bias=None, training=False,
                 momentum=0.1, eps=1e-05):
    return aten.batch_norm(
        input, weight, bias, running_mean, running_var, training, momentum, eps, False)
def F.instance_norm(input, running_mean=None, running_var=None, weight=None, bias=None,
                    use_input_stats=True, momentum=0.1, eps=1e-05):
    return aten.instance_norm(
        input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False)
def F.normalize(input, p=2.0, dim=1, eps=1e-12, out=None):
    return input / input.norm(p, dim, True).clamp_min(eps)
def F.local_response_norm(input, size, alpha=0.0001, beta=0.75, k=1.0):
    squares = (input * input).flatten(2)[:, None]
    means = F.avg_pool2d(F.pad(squares, [0, 0, size // 2, (size - 1) // 2]), [size, 1], 1)
    return input / (means.view(input.shape) * alpha + k) ** beta

# Pooling

def _each_axis(value, count):
    return value if isinstance(value, list) else [value] * count
# `sizes`, in which None keeps one of the last of `shape`.
def _sizes_or(sizes, shape):
    if not isinstance(sizes, list) or not sizes: return sizes
    return _sizes_or(sizes[:-1], shape[:-1]) + [shape[-1] if sizes[-1] is None else sizes[-1]]

def F.max_pool1d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False,
                 return_indices=False):
    if not return_indices: return aten.max_pool1d(
        input, kernel_size, stride, padding, dilation, ceil_mode)
    return aten.max_pool1d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
def F.max_pool2d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False,
                 return_indices=False):
    if not return_indices: return aten.max_pool2d(
        input, kernel_size, stride, padding, dilation, ceil_mode)
    return aten.max_pool2d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
def F.max_pool3d(input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False,
                 return_indices=False):
    if not return_indices: return aten.max_pool3d(
        input, kernel_size, stride, padding, dilation, ceil_mode)
    return aten.max_pool3d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
def F.max_pool1d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1,
                              ceil_mode=False, return_indices=True):
    return F.max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, True)
def F.max_pool2d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1,
                              ceil_mode=False, return_indices=True):
    return F.max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, True)
def F.max_pool3d_with_indices(input, kernel_size, stride=None, padding=0, dilation=1,
                              ceil_mode=False, return_indices=True):
    return F.max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode, True)

def F.adaptive_avg_pool2d(input, output_size):
    return aten.adaptive_avg_pool2d(input, _sizes_or(output_size, input.shape))
def F.adaptive_avg_pool3d(input, output_size):
    return aten.adaptive_avg_pool3d(input, _sizes_or(output_size, input.shape))
def F.adaptive_max_pool1d(input, output_size, return_indices=False):
    both = aten.adaptive_max_pool1d(input, output_size)
    return both if return_indices else both[0]
def F.adaptive_max_pool2d(input, output_size, return_indices=False):
    both = aten.adaptive_max_pool2d(input, _sizes_or(output_size, input.shape))
    return both if return_indices else both[0]
def F.adaptive_max_pool3d(input, output_size, return_indices=False):
    both = aten.adaptive_max_pool3d(input, _sizes_or(output_size, input.shape))
    return both if return_indices else both[0]
def F.adaptive_max_pool1d_with_indices(input, output_size, return_indices=True):
    return F.adaptive_max_pool1d(input, output_size, True)
def F.adaptive_max_pool2d_with_indices(input, output_size, return_indices=True):
    return F.adaptive_max_pool2d(input, output_size, True)
def F.adaptive_max_pool3d_with_indices(input, output_size, return_indices=True):
    return F.adaptive_max_pool3d(input, output_size, True)

def _unpooled(shape, kernel, stride, padding):
    if not kernel: return []
    last = (shape[-1] - 1) * stride[-1] + kernel[-1] - 2 * padding[-1]
    return _unpooled(shape[:-1], kernel[:-1], stride[:-1], padding[:-1]) + [last]
# The operator's lowering takes any number of axes.
def _unpool(input, indices, kernel, stride, padding, size, axes):
    kernel = _each_axis(kernel, axes)
    stride = kernel if stride is None else _each_axis(stride, axes)
    if size is None: size = _unpooled(input.shape, kernel, stride, _each_axis(padding, axes))
    return aten.max_unpool2d(input, indices, size[-axes:])
def F.max_unpool1d(input, indices, kernel_size, stride=None, padding=0, output_size=None):
    return _unpool(input, indices, kernel_size, stride, padding, output_size, 1)
def F.max_unpool2d(input, indices, kernel_size, stride=None, padding=0, output_size=None):
    return _unpool(input, indices, kernel_size, stride, padding, output_size, 2)
def F.max_unpool3d(input, indices, kernel_size, stride=None, padding=0, output_size=None):
    return _unpool(input, indices, kernel_size, stride, padding, output_size, 3)

def F.lp_pool1d(input, norm_type, kernel_size, stride=None, ceil_mode=False):
    means = aten.avg_pool1d(input ** norm_type, kernel_size, stride, 0, ceil_mode)
    return (means * kernel_size) ** (1.0 / norm_type)
def F.lp_pool2d(input, norm_type, kernel_size, stride=None, ceil_mode=False):
    kernel = _each_axis(kernel_size, 2)
    means = aten.avg_pool2d(input ** norm_type, kernel, stride, 0, ceil_mode)
    return (means * (kernel[0] * kernel[1])) ** (1.0 / norm_type)
def F.lp_pool3d(input, norm_type, kernel_size, stride=None, ceil_mode=False):
    kernel = _each_axis(kernel_size, 3)
    means = aten.avg_pool3d(input ** norm_type, kernel, stride, 0, ceil_mode)
    return (means * (kernel[0] * kernel[1] * kernel[2])) ** (1.0 / norm_type)

def F.unfold(input, kernel_size, dilation=1, padding=0, stride=1):
    return aten.im2col(input, kernel_size, dilation, padding, stride)
def F.fold(input, output_size, kernel_size, dilation=1, padding=0, stride=1):
    return aten.col2im(input, output_size, kernel_size, dilation, padding, stride)

# Resampling. The operators' lowerings take any number of spatial axes.

def _scaled(sizes, scales):
    return [int(sizes[0] * scales[0])] + _scaled(sizes[1:], scales[1:]) if sizes else []
def F.interpolate(input, size=None, scale_factor=None, mode="nearest", align_corners=None,
                  recompute_scale_factor=None, antialias=False):
    axes = input.ndim - 2
    scales = None if scale_factor is None else _each_axis(scale_factor, axes)
    if size is None and (recompute_scale_factor or mode == "area"): size = _scaled(
        input.shape[2:], scales)
    if size is not None: scales = None
    kind = _position(
        mode, "nearest", "nearest-exact", "area", "bicubic", "linear", "bilinear", "trilinear")
    if kind == 0: return aten.upsample_nearest2d.vec(input, size, scales)
    if kind == 1: return aten._upsample_nearest_exact2d.vec(input, size, scales)
    if kind == 2 and axes == 1: return aten.adaptive_avg_pool1d(input, size)
    if kind == 2 and axes == 2: return aten.adaptive_avg_pool2d(input, size)
    if kind == 2: return aten.adaptive_avg_pool3d(input, size)
    if kind == 3 and antialias: return aten._upsample_bicubic2d_aa.vec(
        input, size, align_corners, scales)
    if kind == 3: return aten.upsample_bicubic2d.vec(input, size, align_corners, scales)
    if antialias: return aten._upsample_bilinear2d_aa.vec(input, size, align_corners, scales)
    return aten.upsample_bilinear2d.vec(input, size, align_corners, scales)
def F.upsample(input, size=None, scale_factor=None, mode="nearest", align_corners=None):
    return F.interpolate(input, size, scale_factor, mode, align_corners)
def F.upsample_nearest(input, size=None, scale_factor=None):
    return F.interpolate(input, size, scale_factor)
def F.upsample_bilinear(input, size=None, scale_factor=None):
    return F.interpolate(input, size, scale_factor, "bilinear", True)
def F.grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    mode = _position(mode, "bilinear", "nearest", "bicubic")
    padding = _position(padding_mode, "zeros", "border", "reflection")
    return aten.grid_sampler(input, grid, mode, padding, align_corners)
def F.affine_grid(theta, size, align_corners=None):
    return aten.affine_grid_generator(theta, size, align_corners)

# Attention

def _third(packed, part):
    return None if packed is None else packed.chunk(3)[part]
# From [length, batch, width] to [batch, heads, length, width / heads].
def _by_heads(x, heads):
    return x.unflatten(2, [heads, -1]).permute(1, 2, 0, 3)
def _keys_or_values(x, weight, bias, extra, static, add_zeros, heads):
    x = F.linear(x, weight, bias)
    if extra is not None: x = torch.cat([x, extra.expand(1, x.size(1), -1)])
    x = _by_heads(x, heads) if static is None else static.unflatten(0, [-1, heads])
    return F.pad(x, [0, 0, 0, 1]) if add_zeros else x
def _added_mask(mask, dtype):
    if mask is None or mask.dtype != torch.bool: return mask
    return torch.zeros_like(mask, dtype=dtype).masked_fill(mask, -inf)
def F.multi_head_attention_forward(
        query, key, value, embed_dim_to_check, num_heads, in_proj_weight, in_proj_bias, bias_k,
        bias_v, add_zero_attn, dropout_p, out_proj_weight, out_proj_bias, training=True,
        key_padding_mask=None, need_weights=True, attn_mask=None, use_separate_proj_weight=False,
        q_proj_weight=None, k_proj_weight=None, v_proj_weight=None, static_k=None, static_v=None,
        average_attn_weights=True, is_causal=False):
    if training and dropout_p != 0: return _refuse(
        "it is in training mode", "call model.eval() before tracing")
    batched = query.ndim == 3
    if not use_separate_proj_weight: q_proj_weight = _third(in_proj_weight, 0)
    if not use_separate_proj_weight: k_proj_weight = _third(in_proj_weight, 1)
    if not use_separate_proj_weight: v_proj_weight = _third(in_proj_weight, 2)
    q = F.linear(query if batched else query[:, None], q_proj_weight, _third(in_proj_bias, 0))
    q = _by_heads(q, num_heads)
    k = _keys_or_values(key if batched else key[:, None], k_proj_weight, _third(in_proj_bias, 1),
                        bias_k, static_k, add_zero_attn, num_heads)
    v = _keys_or_values(value if batched else value[:, None], v_proj_weight,
                        _third(in_proj_bias, 2), bias_v, static_v, add_zero_attn, num_heads)

    causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if causal else _added_mask(attn_mask, q.dtype)
    if mask is not None and mask.ndim == 3: mask = mask.unflatten(0, [-1, num_heads])
    padding = _added_mask(key_padding_mask, q.dtype)
    if padding is not None: padding = padding[..., None, None, :]
    if padding is not None: mask = padding if mask is None else mask + padding
    added_keys = (0 if bias_k is None else 1) + (1 if add_zero_attn else 0)
    if mask is not None and added_keys: mask = F.pad(mask, [0, added_keys])

    weights = None
    if need_weights: weights = (q * q.size(3) ** -0.5) @ k.mT
    if need_weights: weights = (weights if mask is None else weights + mask).softmax(-1)
    mixed = weights @ v if need_weights else F.scaled_dot_product_attention(
        q, k, v, mask, 0.0, causal)
    result = F.linear(mixed.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    if need_weights and average_attn_weights: weights = weights.mean(1)
    return [result, weights] if batched else [result[:, 0], weights[0] if need_weights else None]

# Losses

def _reduction(reduction, size_average=None, reduce=None):
    if size_average is None and reduce is None: return _position(reduction, "none", "mean", "sum")
    if reduce is not None and not reduce: return 0
    return 1 if size_average is None or size_average else 2
def F.mse_loss(input, target, size_average=None, reduce=None, reduction="mean"):
    return aten.mse_loss(input, target, _reduction(reduction, size_average, reduce))
def F.l1_loss(input, target, size_average=None, reduce=None, reduction="mean"):
    return aten.l1_loss(input, target, _reduction(reduction, size_average, reduce))
def F.huber_loss(input, target, reduction="mean", delta=1.0):
    return aten.huber_loss(input, target, _reduction(reduction), delta)
def F.smooth_l1_loss(input, target, size_average=None, reduce=None, reduction="mean", beta=1.0):
    return aten.smooth_l1_loss(input, target, _reduction(reduction, size_average, reduce), beta)
def F.nll_loss(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None,
               reduction="mean"):
    return aten.nll_loss_nd(
        input, target, weight, _reduction(reduction, size_average, reduce), ignore_index)
def F.cross_entropy(input, target, weight=None, size_average=None, ignore_index=-100, reduce=None,
                    reduction="mean", label_smoothing=0.0):
    return aten.cross_entropy_loss(input, target, weight,
                                   _reduction(reduction, size_average, reduce), ignore_index,
                                   label_smoothing)
def F.binary_cross_entropy(input, target, weight=None, size_average=None, reduce=None,
                           reduction="mean"):
    return aten.binary_cross_entropy(
        input, target, weight, _reduction(reduction, size_average, reduce))
def F.binary_cross_entropy_with_logits(input, target, weight=None, size_average=None, reduce=None,
                                       reduction="mean", pos_weight=None):
    return aten.binary_cross_entropy_with_logits(
        input, target, weight, pos_weight, _reduction(reduction, size_average, reduce))
)python";

}  // namespace graphc::fx::python
