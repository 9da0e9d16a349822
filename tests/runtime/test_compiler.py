"""Compiling kernels, which needs no GPU."""

import re
import shutil
import subprocess
import threading
from importlib.resources import files

import pytest

from dimfuse.codegen.cache import KernelCache
from dimfuse.codegen.compiler import NoCompiler, Nvcc, Nvrtc, compile_kernels, find_compiler
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.shapes.errors import DeviceError
from support.plans import launch

EVERY_INTRINSIC = launch(
    "const float* x, float* y",
    """
    float* s = reinterpret_cast<float*>(shared_memory());
    float a = half_to_float(pack_half2(x[0], x[1]) ^ pack_bfloat2(x[2], x[3]));
    a = max_nan(mul_rn(a, x[4]), min_nan(mul_rn(1.5, double(a)), x[5]));
    a = fast_divide(fast_exp2(a), fast_reciprocal(a));
    unsigned bits = shuffle_xor(bit_cast<unsigned>(a), 1);
    s[t] = funnel_right(mul_high(bits, 7u), mul_high(1ull * bits << 30, ~9ull), t);
    cluster_arrive(); cluster_wait();
    y[0] = *cluster_peer(s, cluster_blocks() - 1 - cluster_rank());
    store_chunk(y + 1, load_chunk<1>(x)); store_chunk(y + 2, load_chunk<2>(x));
    store_chunk(y + 3, load_chunk<4>(x)); store_chunk(y + 4, load_chunk<8>(x));
    store_chunk(y + 8, load_chunk<16>(x));
    """,
    (0, 1),
).source


def kernel(body):
    return launch("float* y", body, [0]).source


@pytest.fixture(params=[pytest.param(Nvcc, marks=pytest.mark.gpu), Nvrtc])  # PyCUDA needs a driver.
def compiler(request):
    try:
        return request.param()
    except DeviceError as error:
        pytest.skip(str(error))


class Recording:
    name, toolkit = "recording", 13

    def __init__(self, during=lambda: None):
        self.compiled, self._during = [], during

    def compile(self, text, architecture):
        self._during()
        self.compiled.append(text)
        return text.encode()


@pytest.mark.parametrize("capability", [(7, 5), (8, 0), (9, 0)])
def test_the_intrinsics_compile_for_each_generation(compiler, capability, tmp_path):
    cubin = compile_kernels([EVERY_INTRINSIC], capability, compiler, KernelCache(tmp_path))[EVERY_INTRINSIC]
    assert cubin.startswith(b"\x7fELF")
    assert b"by_hand" in cubin


@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not installed")
def test_nvcc_takes_a_translation_unit_as_it_is(tmp_path):
    (tmp_path / "kernel.cu").write_text(translation_unit([EVERY_INTRINSIC]))
    subprocess.run(["nvcc", "-cubin", "-arch=sm_90", "kernel.cu"], cwd=tmp_path, check=True)
    assert b"by_hand" in (tmp_path / "kernel.cubin").read_bytes()


def test_the_imitation_has_every_intrinsic():
    names = re.findall(
        r"^DEVICE .*?(\w+)\(", (files("dimfuse.codegen.cuda") / "intrinsics.cuh").read_text(), re.M
    )
    headers = [path for path in files("dimfuse.runtime.imitation").iterdir() if path.name.endswith(".h")]
    imitated = "".join(path.read_text() for path in headers)
    assert len(names) > 10
    assert [name for name in names if f" {name}(" not in imitated] == []


def test_an_error_names_the_kernel_and_is_not_cached(compiler, tmp_path):
    with pytest.raises(DeviceError, match=rf"{compiler.name} cannot compile by_hand[\s\S]*no_such_name"):
        compile_kernels([kernel("*y = no_such_name;")], (9, 0), compiler, KernelCache(tmp_path))
    assert not list(tmp_path.rglob("*.entry"))


def test_a_kernel_is_compiled_again_only_for_another_text_gpu_or_an_older_driver(tmp_path):
    compiler, cache, one, two = Recording(), KernelCache(tmp_path), kernel("*y = 1;"), kernel("*y = 2;")

    def compilations(sources, capability):
        compiler.compiled.clear()
        cubins = compile_kernels(sources, capability, compiler, cache)
        assert all(source.text.encode() in cubins[source] for source in sources)
        return len(compiler.compiled)

    assert compilations([one, one], (9, 0)) == 1
    assert compilations([one, two], (9, 0)) == 1
    assert compilations([one, two], (8, 0)) == 2
    compiler.name, compiler.toolkit = "another", 14
    assert compilations([one, two], (9, 0)) == 0
    compiler.toolkit = 12
    assert compilations([one, two], (9, 0)) == 2


def test_a_host_with_no_compiler_runs_what_its_cache_holds(tmp_path):
    builder, host = Recording(), NoCompiler("none is installed")
    builder.toolkit = host.toolkit
    held, missing = kernel("*y = 1;"), kernel("*y = 2;")
    built = compile_kernels([held], (9, 0), builder, KernelCache(tmp_path))
    assert compile_kernels([held], (9, 0), host, KernelCache(tmp_path)) == built
    reason = rf"by_hand, which is not in the cache {re.escape(str(tmp_path))}.*none is installed.*warm-up"
    with pytest.raises(DeviceError, match=reason):
        compile_kernels([held, missing], (9, 0), host, KernelCache(tmp_path))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_long_compilation_shows_progress_only_on_a_terminal(tmp_path, monkeypatch, capsys, is_terminal):
    monkeypatch.setattr("dimfuse.codegen.progress._PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm")
    sources = [kernel(f"*y = {k};") for k in range(3)]
    assert list(compile_kernels(sources, (9, 0), Recording(), KernelCache(tmp_path))) == sources
    out, err = capsys.readouterr()
    assert not out
    assert "Compiling kernels" in err if is_terminal else not err


def test_kernels_are_compiled_side_by_side(tmp_path, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    compiler = Recording(during=threading.Barrier(3, timeout=30).wait)
    compile_kernels([kernel(f"*y = {k};") for k in range(3)], (9, 0), compiler, KernelCache(tmp_path))
    assert len(compiler.compiled) == 3


@pytest.mark.parametrize(
    ("request_", "present", "outcome"),
    [
        ("", "nvcc nvrtc", "nvcc"),
        ("", "nvrtc", "nvrtc"),
        ("nvrtc", "nvcc nvrtc", "nvrtc"),
        ("nvcc", "nvrtc", "this host"),
        ("", "", "this host"),
        ("gcc", "nvcc nvrtc", "DIMFUSE_COMPILER is 'gcc'; it must be 'nvcc' or 'nvrtc'"),
    ],
)
def test_the_choice_of_compiler(monkeypatch, request_, present, outcome):
    def find(self):
        if self.name not in present.split():
            raise DeviceError(f"no {self.name}")

    monkeypatch.setattr(Nvcc, "__init__", find)
    monkeypatch.setattr(Nvrtc, "__init__", find)
    monkeypatch.setenv("DIMFUSE_COMPILER", request_)
    try:
        found = find_compiler().name
    except DeviceError as error:
        found = str(error)
    assert found == outcome
