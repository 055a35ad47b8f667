"""The device files that graphs are drawn from, and the source text of every file.

The pool is small so that it is compiled once, and an example costs only links.
"""

from pytest_cudalink.fuzz.graph import COUNTER, FUNCTIONS, KERNELS, MAIN, DeviceFile, File, HostFile

POOL = (
    DeviceFile(COUNTER),
    DeviceFile("inner"),
    DeviceFile("inner", (COUNTER,)),
    DeviceFile("outer"),
    DeviceFile("outer", ("inner",)),
    DeviceFile("outer", ("inner", COUNTER)),
    DeviceFile("red"),
    DeviceFile("red", (COUNTER,)),
    DeviceFile("red", ("inner",)),
    DeviceFile("red", ("outer",)),
    DeviceFile("green"),
    DeviceFile("green", ("inner",)),
    DeviceFile("green", ("outer", COUNTER)),
    DeviceFile("blue", (COUNTER,)),
    DeviceFile("blue", ("outer",)),
    DeviceFile(COUNTER, rdc=False),
    DeviceFile("inner", rdc=False),
    DeviceFile("outer", rdc=False),
    DeviceFile("red", rdc=False),
    DeviceFile("red", (COUNTER,), rdc=False),
    DeviceFile("green", rdc=False),
    DeviceFile("green", ("inner",), rdc=False),
)
WEIGHTS = dict(zip((*FUNCTIONS, *KERNELS), (2, 3, 5, 7, 11), strict=True))
"""What each function multiplies by, so that the output shows which ones ran."""
ROUNDS = 2
"""How often `main` makes its calls. The second round shows who shares a counter."""

_FUNCTION = """\
{declarations}__device__ int {name}(int x) {{
{body}  return x;
}}
"""
# The static makes the file need the C++ runtime. Without it, that depends on nvcc's version.
_KERNEL = """\
extern "C" int printf(const char *, ...);

{declarations}__global__ void {name}(int *result) {{
  int x = 1;
{body}  *result = x;
}}

static void check(cudaError_t status) {{
  if (status == cudaSuccess) return;
  printf("{name}: %s\\n", cudaGetErrorName(status));
  exit(1);
}}

static int *allocate() {{
  void *memory;
  check(cudaMalloc(&memory, sizeof(int)));
  return (int *)memory;
}}

extern "C" void run_{name}() {{
  static int *result = allocate();
  {name}<<<1, 1>>>(result);
  check(cudaGetLastError());
  int value;
  check(cudaMemcpy(&value, result, sizeof value, cudaMemcpyDeviceToHost));
  printf("{name} %d\\n", value);
}}
"""
_MAIN = """\
{declarations}
int main(void) {{
  for (int round = 0; round < {rounds}; ++round) {{ {calls} }}
  return 0;
}}
"""
_RELAY = """\
{declarations}
{linkage}void run_{name}(void) {{ {calls} }}
"""


def source_name(file: File) -> str:
    if isinstance(file, DeviceFile):
        return f"{file.name}.cu"
    return f"{file.name}.c" if file.language == "c" else f"{file.name}.cpp"


def source_text(file: File) -> str:
    return _device_text(file) if isinstance(file, DeviceFile) else _host_text(file)


def _device_text(file: DeviceFile) -> str:
    if file.name == COUNTER:
        return f"__device__ int {COUNTER};\n"
    declarations, body = "", f"  x *= {WEIGHTS[file.name]};\n"
    for used in file.uses:
        if used == COUNTER:
            declarations += f"extern __device__ int {COUNTER};\n\n"
            body += f"  x += ++{COUNTER};\n"
        else:
            declarations += f"__device__ int {used}(int);\n\n"
            body += f"  x += {used}(x);\n"
    template = _KERNEL if file.name in KERNELS else _FUNCTION
    return template.format(name=file.name, declarations=declarations, body=body)


def _host_text(file: HostFile) -> str:
    linkage = "" if file.language == "c" else 'extern "C" '
    declared = "" if file.forgets_extern_c else linkage
    return (_MAIN if file.name == MAIN else _RELAY).format(
        name=file.name,
        linkage=linkage,
        declarations="".join(f"{declared}void run_{name}(void);\n" for name in file.calls),
        calls=" ".join(f"run_{name}();" for name in file.calls),
        rounds=ROUNDS,
    )
