"""Code for CUDA on a CPU. This module is the user's code, so it sees the pretence."""

import pytest
import torch

from trueport.backends.pretence import pretending_cuda

GPU, META = torch.device("cuda:0"), torch.device("meta")


@pytest.mark.parametrize("device", [torch.device("cpu"), META])
def test_every_spelling_of_cuda_means_the_stand_in(device):
    with pretending_cuda(device):
        x = torch.ones(2).cuda()
        made = [
            *(torch.zeros(2, device=each) for each in ("cuda", "cuda:0", 0, GPU, x.device)),
            *(torch.ones(2).to(each) for each in ("cuda", 0, GPU)),
            torch.ones(2, pin_memory=True).pin_memory().to(device="cuda", dtype=torch.half),
            torch.randn(2, device="cuda", generator=torch.Generator(device="cuda")),
            x.new_empty(2, device=x.device),
            torch.nn.Linear(2, 2, device="cuda").weight,
            torch.nn.Linear(2, 2).cuda().weight,
            torch.nn.Linear(2, 2).to(0).weight,
        ]
        with torch.device("cuda"):
            made.append(torch.ones(2))
        torch.set_default_device("cuda")
        made.append(torch.ones(2))
        assert all(each.is_cuda and each.device == GPU and not each.get_device() for each in made)
        assert isinstance(torch.default_generator, torch.Generator)
    assert all(each.device == device for each in made)
    assert torch.ones(1).is_cpu


def test_only_the_user_sees_it_and_nothing_stays():
    before = dict(vars(torch.Tensor)), torch.empty, torch.version.cuda, type(torch)
    with pretending_cuda():
        with pretending_cuda(META):
            assert not torch.ones(1).is_cuda
        assert torch.cuda.is_available()
        assert torch.cuda.get_device_capability() == (9, 0)
        assert torch.version.cuda
        assert repr(torch.ones(1, device="cuda")) == "tensor([1.])"
    assert before == (dict(vars(torch.Tensor)), torch.empty, torch.version.cuda, type(torch))


def test_it_holds_in_backward_and_in_custom_operators():
    @torch.library.custom_op("pretence::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        return x * torch.tensor(2.0, device="cuda")

    double.register_autograd(lambda _, grad: grad * torch.full((), 2.0, device=grad.device))
    x = torch.ones(1, requires_grad=True)
    with pretending_cuda(), torch.cuda.device(x.device):
        double(x).backward()
    assert x.grad == 2


def test_autocast_narrows():
    with pretending_cuda():

        class Wide(torch.autograd.Function):
            @staticmethod
            @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
            def forward(ctx, x):
                return x @ x

        x = torch.ones(2, 2)
        with torch.autocast("cuda"):
            assert (x @ x).dtype == torch.get_autocast_dtype("cuda") == torch.float16
            assert Wide.apply(x.half()).dtype == torch.float32


def test_what_needs_a_gpu_is_refused_and_noted():
    with pretending_cuda() as pretence:
        from torch.utils.cpp_extension import load_inline

        with pytest.raises(NotImplementedError):
            load_inline("add", "", cuda_sources="__global__ void add() {}")
        with pytest.raises(NotImplementedError):
            torch.cuda.CUDAGraph()
    assert pretence.obstacles == ["CUDA C++ needs a GPU", "CUDA graphs need a GPU"]


@pytest.mark.parametrize(
    "join",
    [
        lambda side: torch.cuda.synchronize(),
        lambda side: side.synchronize(),
        lambda side: torch.cuda.current_stream().wait_stream(side),
        lambda side: side.record_event().wait(),
    ],
)
def test_a_side_stream_is_unjoined_until_it_is_waited_for(join):
    with pretending_cuda() as pretence:
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            assert torch.cuda.current_stream() is side
        torch.cuda.current_stream().synchronize()
        assert pretence.has_unjoined_stream
        join(side)
        assert not pretence.has_unjoined_stream
