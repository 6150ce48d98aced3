"""The `atk.*` modules, which are in `sys.modules` only while a plugin's code runs."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from trueport.atk.plugins import ascend, bases, configs


def build_modules(registries: Mapping[str, Any]) -> dict[str, ModuleType]:
    def of(source: ModuleType, *names: str) -> dict[str, Any]:
        return {name: getattr(source, name) for name in names}

    generator = "case_generator.generator"
    contents = {
        "common.log": of(bases, "Logger"),
        "common.utils": of(bases, "get_output_data_infos"),
        "configs.base_config": of(configs, "TaskType"),
        "configs.case_config": of(configs, "CaseConfig", "InputCaseConfig", "StandardConfig"),
        "configs.dataset_config": of(configs, "InputDataset"),
        "configs.results_config": of(configs, "TaskResult", "OutputData", "AccuracyConfig"),
        "tasks.api_execute": {"register": registries["executor"].register},
        "tasks.api_execute.base_api": of(bases, "BaseApi"),
        "tasks.api_execute.function_api": of(bases, "FunctionApi"),
        "tasks.api_execute.aclnn_base_api": of(ascend, "AclnnBaseApi"),
        "tasks.api_execute.kernel_base_api": of(ascend, "KernelBaseApi"),
        "tasks.backends.lib_interface.acl_wrapper": ascend.WRAPPER,
        "tasks.dataset.base_dataset": of(bases, "OpsDataset"),
        "tasks.post_process": {"ACCURACY_REGISTRY": registries["comparer"]},
        "tasks.post_process.base_compare": of(bases, "BaseAccuracyCompare"),
        f"{generator}.generate_types": {"GENERATOR_REGISTRY": registries["generator"]},
        f"{generator}.base_generator": of(bases, "CaseGenerator"),
        f"{generator}.data_types": {"DATATYPE_REGISTRY": registries["data type"]},
        f"{generator}.data_types.data_base": of(bases, "BaseDataType"),
    }
    modules: dict[str, ModuleType] = {}
    for name, members in contents.items():
        vars(_package(modules, f"atk.{name}")).update(members)
    return modules


def _package(modules: dict[str, ModuleType], name: str) -> ModuleType:
    if name not in modules:
        modules[name] = module = ModuleType(name)
        # With nowhere to search, no part of an installed ATK can come in among these.
        module.__path__, module.__spec__ = [], ModuleSpec(name, None, is_package=True)
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(_package(modules, parent), child, module)
    return modules[name]


@contextmanager
def present(modules: Mapping[str, ModuleType], folder: str) -> Iterator[None]:
    """An installed ATK that was imported steps aside, and is put back."""
    theirs = (
        [name for name in sys.modules if name.startswith("atk.")] if "atk" in sys.modules else []
    )
    hidden = {name: sys.modules.pop(name) for name in {*theirs, *modules} if name in sys.modules}
    sys.modules.update(modules)
    sys.path.insert(0, folder)  # for the files that lie beside the plugin
    try:
        yield
    finally:
        if folder in sys.path:
            sys.path.remove(folder)
        for name in modules:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)
