"""Hands a program's Triton kernels to Huawei's compiler, which works with no chip up to its last stage."""
