import pytest

from support.torch_programs import compile_afresh, torch


def normal(*shape, place, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape))).to(place)


def test_rotary_embedding_by_complex_numbers_is_one_segment(place, stitched):
    def rotated(x, angles):
        turns = torch.polar(torch.ones_like(angles), angles)
        pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
        return torch.view_as_real(pairs * turns).flatten(2).type_as(x)

    x, angles = normal(2, 5, 16, place=place, dtype=torch.half), normal(5, 8, place=place, dtype=torch.float)
    torch.testing.assert_close(compile_afresh(rotated)(x, angles), rotated(x, angles))
    assert (len(stitched.graphs), stitched.left) == (1, [])


def test_arithmetic_on_complex_tensors_is_translated(place, stitched):
    def mixed(z, w):
        ratio = (z * w + 2j) / (1 - w.exp())
        return (
            *(ratio.abs(), ratio.angle(), z.real * w.imag, z.conj_physical() ** 2.5, z.sqrt().tanh().log()),
            *(
                z.sum(0),
                z.mean(1),
                z.prod(0),
                z.cumsum(1),
                z @ z.T,
                torch.where(z == w, 1j, z),
                z.real.angle(),
            ),
            *(torch.cat([z, w[None]]).flip(0), torch.complex(z.imag, z.real), torch.full_like(z, 1 + 2j)),
        )

    z, w = normal(3, 6, place=place), normal(6, place=place)
    torch.testing.assert_close(compile_afresh(mixed)(z, w), mixed(z, w))
    assert stitched.left == []


@pytest.mark.parametrize("conjugated", [False, True])
def test_conjugates_and_the_other_ops_stay_right(place, conjugated):
    def others(z, number):
        return z.conj() * z * number, z.var(), torch.linalg.vector_norm(z), torch.vdot(z, z), z.sgn(), z.sin()

    z, number = normal(7, place=place), torch.tensor(2 - 1j)
    z = z.conj() if conjugated else z
    torch.testing.assert_close(compile_afresh(others)(z, number), others(z, number))


def test_gradients_flow_through_complex_tensors(place):
    def loss(z):
        return (z * z.exp() / (z + 3)).abs().sum()

    z = normal(4, 3, place=place).requires_grad_()
    torch.testing.assert_close(*(torch.autograd.grad(f(z), z) for f in (compile_afresh(loss), loss)))
