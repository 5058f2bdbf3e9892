"""Writes a graph as an ONNX or a TfLite model, and runs that."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.support.sources import invoke, litert, onnx_session
from tools.campaign.graph import Format, Graph, Tensor
from tools.onnx_maker import OnnxMaker
from tools.tflite_maker import Maker, Spec


def _pack_onnx(graph: Graph) -> bytes:
    m = OnnxMaker(graph.opset)
    names = {tensor: m.input(f"x{at}", tensor.shape, tensor.dtype) for at, tensor in enumerate(graph.inputs)}

    def named(given):
        if isinstance(given, Tensor) and given not in names:
            names[given] = m.constant(given.data)
        return names[given] if isinstance(given, Tensor) else given

    for node in graph.nodes:
        made = m.op(node.operator, *map(named, node.inputs), out=len(node.outputs), **node.attributes)
        names.update(zip(node.outputs, [made] if isinstance(made, str) else made))
    return m.pack(*map(named, graph.outputs))


def _start_onnx(content: bytes, reference: bool = False):
    session = onnx_session(content)
    names = [binding.name for binding in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def _pack_tflite(graph: Graph) -> bytes:
    m, specs = Maker(), {}

    def spec(given):
        if isinstance(given, Tensor) and given not in specs:
            specs[given] = Spec(tuple(given.shape), *given.kind, data=given.data if given.constant else None)
        return specs[given] if isinstance(given, Tensor) else given

    for at, tensor in enumerate(graph.inputs):
        specs[tensor] = Spec(tuple(tensor.shape), *tensor.kind, name=f"x{at}")
        m.input(specs[tensor])
    for node in graph.nodes:
        m.op(node.operator, *map(spec, node.inputs), out=list(map(spec, node.outputs)), **node.attributes)
    m.output(*map(spec, graph.outputs))
    return m.pack()


def _start_tflite(content: bytes, reference: bool = False):
    if reference:
        interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
        interpreter.allocate_tensors()
    else:
        interpreter = litert(content)
    return lambda inputs: invoke(interpreter, inputs)


ONNX = Format("onnx", _pack_onnx, _start_onnx)
TFLITE = Format("tflite", _pack_tflite, _start_tflite)
