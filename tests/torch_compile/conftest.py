from types import SimpleNamespace

import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def place(request):
    """Each device that torch tensors can be on."""
    return request.param


@pytest.fixture
def stitched(monkeypatch):
    """What the back end made of each graph: the ops `.left` to torch, and the `.graphs` of the segments."""
    from dimfuse import torch_backend

    record, stitch = SimpleNamespace(left=[], graphs=[]), torch_backend.stitch

    def recording(module, compile_segment):
        def compile_and_record(graph, device):
            record.graphs.append(graph)
            return compile_segment(graph, device)

        result = stitch(module, compile_and_record)
        record.left += [source.op for source in result.left_to_torch]
        return result

    monkeypatch.setattr(torch_backend, "stitch", recording)
    return record
