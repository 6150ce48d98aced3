"""Names of Ascend's C interface. Executors import them, but trueport does not drive it."""

import ctypes
from types import ModuleType
from typing import Any

from trueport.atk.plugins.bases import BaseApi
from trueport.atk.plugins.configs import TaskResult


class AclnnBaseApi(BaseApi):
    def __init__(self, task_result: TaskResult, backend: Any = None) -> None:
        super().__init__(task_result)
        self.backend = backend


class KernelBaseApi(BaseApi):
    pass


class Absent(ModuleType):
    """Has every attribute, and refuses to be called."""

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, member := Absent(f"{self.__name__}.{name}"))
        return member

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{self.__name__} needs Ascend's software, which is not driven")


class _Constants(type):
    """An enumeration whose members can be told apart, but have no numbers."""

    def __getattr__(cls, name: str) -> str:
        if not name.startswith("ACL_"):
            raise AttributeError(name)
        return name


_STRUCTURES = {
    name: type(name, (ctypes.Structure,), {})
    for name in (
        *("AclTensor", "AclTensorList", "AclTensorStruct", "AclTensorlistStruct", "AclIntArray"),
        *("AclScalar", "AclScalarList", "AclFloatArray", "AclBoolArray", "OpExecutor"),
    )
}
WRAPPER: dict[str, Any] = {
    **_STRUCTURES,
    **{name: _Constants(name, (), {}) for name in ("AclFormat", "AclDataType")},
    **{name: Absent(name) for name in ("nnopbase", "aclnn", "ascendcl")},
    "TensorPtr": ctypes.POINTER(_STRUCTURES["AclTensor"]),
    "Int64": ctypes.c_int64,
}
