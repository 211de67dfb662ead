"""A bf16 linear layer, run in fp8 with block scales. It uses the GPU if there is one, and sim otherwise."""

import kiln
import torch

device = "cuda" if torch.cuda.is_available() else "cpu"
x = torch.randn(16, 512, dtype=torch.bfloat16, device=device)
weight = torch.randn(384, 512, dtype=torch.bfloat16, device=device)

# Once, when the model is loaded.
values, weight_scale, _ = kiln.quantize(weight, "fp8", "128x128")
packed = kiln.pack(values)

# In each call.
rows, row_scale, _ = kiln.quantize(x, "fp8", "1x128")
y = kiln.gemm(rows, packed, row_scale, weight_scale)

expected = x.float() @ weight.float().T
error = float((y - expected).norm() / expected.norm())
print(f"relative error {error:.3f}")
raise SystemExit(not error < 2**-4)  # e4m3 has 3 mantissa bits
