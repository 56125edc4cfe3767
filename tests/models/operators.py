"""Holds the workarounds for torchvision's operators against its CPU kernels: `python -m tests.models.operators`."""

import itertools

import torch
import torchvision

import npu_notebook


def boxes(count, size):
    corners = torch.rand(count, 2) * size - 2
    return torch.cat([corners, corners + torch.rand(count, 2) * size / 2], 1)


def pooled(device, images, regions, ratio, aligned):
    images = images.to(device).detach().requires_grad_()
    result = torchvision.ops.roi_align(images, [each.to(device) for each in regions], (3, 2), 0.5, ratio, aligned)
    result.square().sum().backward()
    return result.cpu(), images.grad.cpu()


def main():
    npu_notebook.enable(backend="emulator")
    torch.manual_seed(0)
    with npu_notebook.profile() as profile:
        # These are exact in float32. The CPU compares with the threshold in float64, unlike CUDA.
        for count, threshold in itertools.product((0, 1, 50, 2500), (0.0, 0.25, 0.875)):
            given = boxes(count, 40).round(), torch.rand(count).round(decimals=2)
            found = torchvision.ops.nms(*(each.cuda() for each in given), threshold)
            assert torch.equal(found.cpu(), torchvision.ops.nms(*given, threshold)), (count, threshold)
        for count, ratio, aligned in itertools.product((0, 9), (-1, 2), (False, True)):
            given = torch.randn(2, 3, 11, 13), [boxes(count, 30), boxes(count, 30).round()], ratio, aligned
            torch.testing.assert_close(pooled("cuda", *given), pooled("cpu", *given), rtol=1e-4, atol=1e-4)
    rows = profile.frame[profile.frame.op.str.startswith("torchvision")]
    assert set(rows.placement) == {"workaround"}, rows
    print("torchvision's operators give the CPU's values, and stay on the chip.")


if __name__ == "__main__":
    main()
