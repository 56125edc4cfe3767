"""torch_scatter, on torch's own scatter operators. A group with no member gives 0, or 1 for a product."""

import functools

import torch
from torch import Tensor

from ._core.choice import refuse

__all__ = [
    "gather_coo",
    "gather_csr",
    "scatter",
    "scatter_add",
    "scatter_log_softmax",
    "scatter_logsumexp",
    "scatter_max",
    "scatter_mean",
    "scatter_min",
    "scatter_mul",
    "scatter_softmax",
    "scatter_std",
    "scatter_sum",
    "segment_add_coo",
    "segment_add_csr",
    "segment_coo",
    "segment_csr",
    "segment_max_coo",
    "segment_max_csr",
    "segment_mean_coo",
    "segment_mean_csr",
    "segment_min_coo",
    "segment_min_csr",
    "segment_sum_coo",
    "segment_sum_csr",
]


def _spread(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """A row of indices lies along `dim`. Any other starts at the first dimension."""
    front = [1] * (dim % src.dim() if index.dim() == 1 else 0)
    return index.view(*front, *index.shape, *[1] * (src.dim() - index.dim() - len(front))).expand(src.shape)


def _start(src: Tensor, index: Tensor, dim: int, dim_size: int | None, value: int = 0) -> Tensor:
    shape = list(src.shape)
    shape[dim] = dim_size if dim_size is not None else int(index.max()) + 1 if index.numel() else 0
    return src.new_full(shape, value)


def scatter_sum(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    out = _start(src, index, dim, dim_size) if out is None else out
    return out.scatter_add_(dim, _spread(index, src, dim), src)


def scatter_mul(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    start = _start(src, index, dim, dim_size, 1) if out is None else out.clone()
    result = start.scatter_reduce(dim, _spread(index, src, dim), src, "prod")
    return result if out is None else out.copy_(result)


def _counts(src: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    return scatter_sum(torch.ones_like(src, dtype=torch.float32), index, dim, dim_size=size)


def scatter_mean(
    src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> Tensor:
    total = scatter_sum(src, index, dim, out, dim_size)
    counts = _counts(src, index, dim, total.shape[dim]).clamp(min=1).to(total.dtype)
    return total.div_(counts, rounding_mode=None if total.is_floating_point() else "floor")


def _extreme(
    reduce: str, src: Tensor, index: Tensor, dim: int = -1, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    """The values, and the first place of each in `src`, which alone gets the gradient. With no place, its length."""
    start, length = _start(src, index, dim, dim_size) if out is None else out.detach(), src.shape[dim]
    index = _spread(index, src, dim)
    best = start.scatter_reduce(dim, index, src.detach(), reduce, include_self=out is not None)
    places = _spread(torch.arange(length, device=src.device), src, dim).masked_fill(
        src != best.gather(dim, index), length
    )
    first = torch.full_like(best, length, dtype=torch.long).scatter_reduce(dim, index, places, "amin")
    values = torch.where(first < length, src.gather(dim, first.clamp(max=length - 1)), best) if length else best
    return values if out is None else out.copy_(values), first


scatter_add, scatter_max, scatter_min = (
    scatter_sum,
    functools.partial(_extreme, "amax"),
    functools.partial(_extreme, "amin"),
)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    if reduce in ("max", "min"):
        return _extreme(f"a{reduce}", src, index, dim, out, dim_size)[0]
    ways = {"sum": scatter_sum, "add": scatter_sum, "mul": scatter_mul, "mean": scatter_mean}
    if reduce not in ways:
        raise ValueError(f"{reduce!r} is not a reduction. Give one of {', '.join(ways)}, min or max.")
    return ways[reduce](src, index, dim, out, dim_size)


def _shifted(src: Tensor, index: Tensor, dim: int, dim_size: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """Each group's largest value, the values less that, and the sum of their exponentials."""
    index = _spread(index, src, dim)
    top = _start(src, index, dim, dim_size).scatter_reduce(dim, index, src.detach(), "amax", include_self=False)
    shifted = src - top.nan_to_num(torch.nan, torch.inf, 0).gather(dim, index)
    return top, shifted, scatter_sum(shifted.exp(), index, dim, dim_size=top.shape[dim])


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: int | None = None) -> Tensor:
    _, shifted, sums = _shifted(src, index, dim, dim_size)
    return shifted.exp() / sums.gather(dim, _spread(index, src, dim))


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: int | None = None
) -> Tensor:
    _, shifted, sums = _shifted(src, index, dim, dim_size)
    return shifted - (sums + eps).log().gather(dim, _spread(index, src, dim))


def scatter_logsumexp(
    src: Tensor, index: Tensor, dim: int = -1, out: None = None, dim_size: int | None = None, eps: float = 1e-12
) -> Tensor:
    refuse(out=out)
    top, _, sums = _shifted(src, index, dim, dim_size)
    return ((sums + eps).log() + top).masked_fill(sums == 0, 0)


def scatter_std(
    src: Tensor, index: Tensor, dim: int = -1, out: None = None, dim_size: int | None = None, unbiased: bool = True
) -> Tensor:
    refuse(out=out)
    mean = scatter_mean(src, index, dim, dim_size=dim_size)
    squares = scatter_sum((src - mean.gather(dim, _spread(index, src, dim))) ** 2, index, dim, dim_size=mean.shape[dim])
    counts = (_counts(src, index, dim, mean.shape[dim]) - int(unbiased)).clamp(min=1)
    return (squares / (counts + 1e-6)).sqrt().to(src.dtype)


def _in_front(index: Tensor, src: Tensor) -> Tensor:
    return index.view(*index.shape, *[1] * (src.dim() - index.dim()))


def segment_coo(
    src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None, reduce: str = "sum"
) -> Tensor:
    return scatter(src, _in_front(index, src), index.dim() - 1, out, dim_size, reduce)


def gather_coo(src: Tensor, index: Tensor, out: Tensor | None = None) -> Tensor:
    shape = [*src.shape[: index.dim() - 1], index.shape[-1], *src.shape[index.dim() :]]
    result = src.gather(index.dim() - 1, _in_front(index, src).expand(shape))
    return result if out is None else out.copy_(result)


def _segments(indptr: Tensor, length: int) -> Tensor:
    """For each place, 1 more than its segment. So a place before the first has 0."""
    places = torch.arange(length, device=indptr.device).expand(*indptr.shape[:-1], length).contiguous()
    return torch.searchsorted(indptr.contiguous(), places, right=True)


def segment_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum") -> Tensor:
    dim, count = indptr.dim() - 1, indptr.shape[-1] - 1
    result = segment_coo(src, _segments(indptr, src.shape[dim]), None, count + 2, reduce).narrow(dim, 1, count)
    return result if out is None else out.copy_(result)


def gather_csr(src: Tensor, indptr: Tensor, out: Tensor | None = None) -> Tensor:
    return gather_coo(src, (_segments(indptr, int(indptr.max())) - 1).clamp(0, indptr.shape[-1] - 2), out)


def _extreme_coo(
    reduce: str, src: Tensor, index: Tensor, out: Tensor | None = None, dim_size: int | None = None
) -> tuple[Tensor, Tensor]:
    return _extreme(reduce, src, _in_front(index, src), index.dim() - 1, out, dim_size)


def _extreme_csr(reduce: str, src: Tensor, indptr: Tensor, out: None = None) -> tuple[Tensor, ...]:
    refuse(out=out)
    dim, count = indptr.dim() - 1, indptr.shape[-1] - 1
    found = _extreme_coo(reduce, src, _segments(indptr, src.shape[dim]), None, count + 2)
    return tuple(each.narrow(dim, 1, count) for each in found)


segment_sum_coo = segment_add_coo = functools.partial(segment_coo, reduce="sum")
segment_sum_csr = segment_add_csr = functools.partial(segment_csr, reduce="sum")
segment_mean_coo, segment_mean_csr = (functools.partial(each, reduce="mean") for each in (segment_coo, segment_csr))
segment_max_coo, segment_min_coo = (functools.partial(_extreme_coo, each) for each in ("amax", "amin"))
segment_max_csr, segment_min_csr = (functools.partial(_extreme_csr, each) for each in ("amax", "amin"))
