"""Giving each worker a device of its own."""

import torch


def take_seat(spelling: str, seat: int) -> str:
    """Makes the worker's device current, since Triton and most extensions launch on that one.

    Returns the spelling of that device, or `spelling` if it names none that is registered.
    """
    try:
        device = torch.device(spelling)
        module = torch.get_device_module(device)
        count, set_device = module.device_count(), module.set_device
    except (RuntimeError, AttributeError):
        return spelling
    index = seat % max(count, 1) if device.index is None else device.index
    if not 0 < index < count:
        return spelling
    set_device(index)
    return f"{device.type}:{index}"
