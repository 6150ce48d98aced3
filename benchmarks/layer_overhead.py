"""What the layer adds to one call from C++, for each back end, against no layer in the same run."""

import re
import subprocess
import tempfile
from pathlib import Path

import torch

from trueport.layer import generate, install

BACK_ENDS = ("none", "typed", "boxed", "python", "boxing")
ROUNDS = 40
SCHEMAS = """
write(Tensor! x) -> ()
write_(Tensor(a!) x) -> Tensor(a!)
view(Tensor(a) x) -> Tensor(a)
"""
CALLS = {
    "write, -> ()": ("write", False),
    "write, returned": ("write_", False),
    "write, -> (), below Autograd": ("write", True),
    "write, returned, below Autograd": ("write_", True),
    "view": ("view", False),
}
SOURCE = """
#include <chrono>

void add_one(at::Tensor& x) { *x.mutable_data_ptr<float>() += 1; }
at::Tensor& add_one_(at::Tensor& x) { add_one(x); return x; }
at::Tensor alias_of(const at::Tensor& x) { return x.tensor_data(); }

void define(torch::Library& m) {
  m.def("write(Tensor! x) -> ()", torch::dispatch(c10::kCPU, TORCH_FN(add_one)));
  m.def("write_(Tensor(a!) x) -> Tensor(a!)", torch::dispatch(c10::kCPU, TORCH_FN(add_one_)));
  m.def("view(Tensor(a) x) -> Tensor(a)", torch::dispatch(c10::kCPU, TORCH_FN(alias_of)));
}
TORCH_LIBRARY(on_none, m) { define(m); }
TORCH_LIBRARY(on_typed, m) { define(m); }
TORCH_LIBRARY(on_boxed, m) { define(m); }
TORCH_LIBRARY(on_python, m) { define(m); }

// The floor of any boxed kernel: one that only passes the call on.
void pass_on(const c10::OperatorHandle& op, c10::DispatchKeySet ks, torch::jit::Stack* stack) {
  op.redispatchBoxed(ks & c10::after_ADInplaceOrView_keyset, stack);
}
TORCH_LIBRARY(on_boxing, m) {
  define(m);
  for (auto name : {"write", "write_", "view"}) {
    m.impl(name, c10::DispatchKey::ADInplaceOrView,
           torch::CppFunction::makeFromBoxedFunction<&pass_on>());
  }
}

template <class Signature>
double nanoseconds(const std::string& name, at::Tensor& x, int64_t calls) {
  auto op = c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), "").typed<Signature>();
  const auto start = std::chrono::steady_clock::now();
  for (int64_t call = 0; call < calls; ++call) op.call(x);
  const auto end = std::chrono::steady_clock::now();
  return std::chrono::duration<double, std::nano>(end - start).count() / calls;
}

double measure(std::string name, at::Tensor x, int64_t calls, bool below_autograd) {
  std::optional<at::AutoDispatchBelowAutograd> guard;
  if (below_autograd) guard.emplace();
  if (name.ends_with("view")) return nanoseconds<at::Tensor(const at::Tensor&)>(name, x, calls);
  if (name.ends_with("_")) return nanoseconds<at::Tensor&(at::Tensor&)>(name, x, calls);
  return nanoseconds<void(at::Tensor&)>(name, x, calls);
}
TORCH_LIBRARY(timer, m) { m.def("measure", measure); }
"""


def build(folder: Path) -> Path:
    (folder / "schemas.txt").write_text(SCHEMAS)
    includes, layers = set(), ""
    for name in ("typed", "boxed"):
        layer = folder / f"{name}.cpp"
        generate(folder / "schemas.txt", layer, namespace=f"on_{name}", typed=name == "typed")
        includes |= set(re.findall("#include.*\n", layer.read_text()))
        layers += f'namespace {name} {{\n#include "{layer}"\n}}\n'
    (folder / "all.cpp").write_text("".join(sorted(includes)) + SOURCE + layers)
    root = Path(torch.__file__).parent
    command = [
        "c++",
        "-std=c++20",
        "-O2",
        "-DNDEBUG",
        "-shared",
        "-fPIC",
        "all.cpp",
        "-o",
        "all.so",
    ]
    command += [f"-I{root / 'include'}", f"-L{root / 'lib'}", "-lc10", "-ltorch_cpu"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "all.so"


def best_times(operator: str, below_autograd: bool) -> dict[str, float]:
    """The back ends take turns, so that a busy machine slows all of them alike."""
    best = dict.fromkeys(BACK_ENDS, float("inf"))
    for _ in range(ROUNDS):
        for back_end in BACK_ENDS:
            x, calls = torch.zeros(1), 1000 if back_end == "python" else 50_000
            time = torch.ops.timer.measure(f"on_{back_end}::{operator}", x, calls, below_autograd)
            assert (x._version > 0) == (back_end not in ("none", "boxing") and operator != "view")
            best[back_end] = min(best[back_end], time)
    return best


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        torch.ops.load_library(build(Path(folder)))
    install("on_python")
    print(f"{'ns for each call':32}{'no layer':>9}", *(f"{name:>17}" for name in BACK_ENDS[1:]))
    for title, call in CALLS.items():
        plain, *layered = best_times(*call).values()
        added = (f"{time - plain:+,.0f} ({time / plain:.2f}x)" for time in layered)
        print(f"{title:32}{plain:9.0f}", *(f"{text:>17}" for text in added))


if __name__ == "__main__":
    main()
