import numpy as np
import pytest

from lab.nn.matmul import matmul_without_blas


@pytest.mark.parametrize("sizes", [(3, 5, 2), (200, 8, 200), (40, 300, 50), (1, 2000, 128)])
def test_matmul_without_blas_is_correct_for_any_memory_layout(sizes):
    row_count, inner_size, column_count = sizes
    rng = np.random.default_rng(0)
    left, right = (
        rng.random((row_count, inner_size), "f4"),
        rng.random((inner_size, column_count), "f4"),
    )
    product = matmul_without_blas(left, right)
    assert product.dtype == np.float32
    np.testing.assert_allclose(product, left.astype("f8") @ right.astype("f8"), rtol=1e-5)

    output_buffer = np.empty_like(product, order="F")
    assert (
        matmul_without_blas(np.asfortranarray(left), np.asfortranarray(right), output_buffer)
        is output_buffer
    )
    # Small products go to matmul, which natively has a BLAS that rounds by layout.
    np.testing.assert_allclose(output_buffer, product, rtol=0 if inner_size > 100 else 1e-5)
