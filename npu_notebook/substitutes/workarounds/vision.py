"""The operators of torchvision's detection models, which run on the host unless torchvision_npu is there."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .ways import NoWay

_BLOCK = 1024
_MOST_SAMPLES = 16
"""In one direction of one bin."""


def _overlap(first: Tensor, second: Tensor, threshold: float) -> Tensor:
    one, other = first.unsqueeze(1), second.unsqueeze(0)
    shared = (torch.minimum(one[..., 2:], other[..., 2:]) - torch.maximum(one[..., :2], other[..., :2])).clamp(min=0)
    common, *areas = (
        sides[..., 0] * sides[..., 1]
        for sides in (shared, one[..., 2:] - one[..., :2], other[..., 2:] - other[..., :2])
    )
    return common / (areas[0] + areas[1] - common) > threshold


def _nms(dets: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Within a block, each round settles at least one more box, and most blocks need only a few."""
    if dets.shape != (len(scores), 4) or dets.dtype != torch.float32:
        raise NoWay
    order = scores.sort(descending=True, stable=True)[1]
    kept = order[:0]
    for block in order.split(_BLOCK) if len(order) else ():
        boxes = dets.index_select(0, block)
        free = keep = ~_overlap(dets.index_select(0, kept), boxes, iou_threshold).any(0)
        beats = _overlap(boxes, boxes, iou_threshold).triu(1)
        for _ in range(len(block)):
            before, keep = keep, free & ~(beats & keep.unsqueeze(1)).any(0)
            if torch.equal(before, keep):
                break
        kept = torch.cat([kept, block.masked_select(keep)])
    return kept


def _along(ends: Tensor, bins: int, size: int, ratio: int, aligned: bool) -> Iterator[tuple[Tensor, Tensor]]:
    """The pixels that each bin of each region reads in one direction, with their weights."""
    start, length = ends[:, :1] - 0.5 * aligned, ends[:, 1:] - ends[:, :1]
    step = (length if aligned else length.clamp(min=1)) / bins
    samples = torch.full_like(step, ratio) if ratio > 0 else step.ceil()
    if not (most := ratio if ratio > 0 else float(samples.max()) if len(ends) else 0) <= _MOST_SAMPLES:
        raise NoWay
    for sample in range(int(most)):
        at = start + torch.arange(bins, device=ends.device) * step + (sample + 0.5) * step / samples.clamp(min=1)
        weight = ((sample < samples) & (at >= -1) & (at <= size)) / samples.clamp(min=1)
        at = at.nan_to_num(0).clamp(0, size - 1)
        yield at.long(), weight * (1 - at.frac())
        yield (at.long() + 1).clamp(max=size - 1), weight * at.frac()


def _pixels(rois: Tensor, height: int, width: int, **options: Any) -> Iterator[tuple[Tensor, Tensor]]:
    """For all bins at once: a row of the images with their channels last, and its weight."""
    if rois.dtype != torch.float32 or rois.shape[1:] != (5,):
        raise NoWay
    ends, sampling = rois[:, 1:] * options["spatial_scale"], (options["sampling_ratio"], options["aligned"])
    rows = _along(ends[:, 1::2], options["pooled_height"], height, *sampling)
    columns = _along(ends[:, ::2], options["pooled_width"], width, *sampling)
    for (y, down), (x, across) in itertools.product(rows, columns):
        pixel = ((rois[:, :1].long() * height + y) * width).unsqueeze(2) + x.unsqueeze(1)
        yield pixel.view(-1), (down.unsqueeze(2) * across.unsqueeze(1)).view(-1, 1)


def _roi_align(input: Tensor, rois: Tensor, **options: Any) -> Tensor:
    _, channels, height, width = input.shape
    flat = input.permute(0, 2, 3, 1).reshape(-1, channels)
    result = input.new_zeros(len(rois), options["pooled_height"], options["pooled_width"], channels)
    for pixel, weight in _pixels(rois, height, width, **options):
        result.view(-1, channels).addcmul_(flat.index_select(0, pixel), weight)
    return result.permute(0, 3, 1, 2).contiguous()


def _roi_align_backward(
    grad: Tensor, batch_size: int, channels: int, height: int, width: int, **options: Any
) -> Tensor:
    flat, result = grad.permute(0, 2, 3, 1).reshape(-1, channels), grad.new_zeros(batch_size, height, width, channels)
    for pixel, weight in _pixels(height=height, width=width, **options):
        result.view(-1, channels).index_add_(0, pixel, flat * weight)
    return result.permute(0, 3, 1, 2).contiguous()


VISION: dict[str, Callable[..., Any]] = {
    "torchvision::nms": _nms,
    "torchvision::roi_align": _roi_align,
    "torchvision::_roi_align_backward": _roi_align_backward,
}
