import pytest

from pytest_cudalink import BuildError


@pytest.fixture
def squares(cuda_case):
    return cuda_case("consumers")["squares"]


def test_it_can_go_into_a_python_library(cuda_build, squares):
    source = cuda_build.source(
        "wrapper.c",
        """
        #include <squares.h>
        int self_test(void) { return sum_of_squares(4) != 30; }
        """,
    )
    wrapper = cuda_build.shared(
        "wrapper",
        driver="g++",
        link_flags=["-Wl,--exclude-libs,ALL"],
        sources=[source],
        includes=[squares.prefix / "include"],
        inputs=[squares],
    )
    assert not wrapper.symbols.exported("__cudaRegisterLinkedBinary_*")
    wrapper.load()
    wrapper.run(call="self_test")  # skips without a GPU


def test_it_leaves_the_cuda_runtime_to_its_user(cuda_build, squares):
    with pytest.raises(BuildError) as error:
        cuda_build.executable(
            "app",
            driver="g++",
            sources=["consumers/main.c"],
            includes=[squares.prefix / "include"],
            inputs=[squares],
            cudart="none",
        )
    assert error.value.cause == "missing-cudart"
