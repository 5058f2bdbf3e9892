"""Control flow and functions."""

from tests.cases.onnx.rows import text

BRANCHES = "then_branch = a () => (float[3] p) { p = Tanh(x) }, else_branch = b () => (float[3] q) { q = Exp(x) }"
text("If", f"g (float[3] x, bool c) => (float[3] y) {{ y = If<{BRANCHES}>(c) }}")
text(
    "If",
    f"g (float[3] x) => (float[3] y) {{ c = Constant<value = bool {{0}}>() y = If<{BRANCHES}>(c) }}",
    kinds="ElementwiseUnary",
)
text(
    "Loop",
    """g (float[2] x) => (float[2] y, float[3,2] all) {
        n = Constant<value_int=3>() t = Constant<value = bool {1}>()
        y, all = Loop<body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w, float[2] s) {
            d = Identity(c) f = Cast<to=1>(i) u = Mul(v, x) w = Add(u, f) s = Neg(w) }>(n, t, x) }""",
)
text(
    "Scan",
    """g (float[2] start, float[2,3] x) => (float[2] y, float[2,3] all) {
        y, all = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[1],
            body = b (float[2] v, float[2] e) => (float[2] w, float[2] s) { w = Add(v, e) s = Tanh(w) }>(start, x) }""",
)
text(
    "local-function",
    """g (float[4] x) => (float[4] y) { y = local.Twice<slope=0.3>(x) }
    <domain: "local", opset_import: ["" : 20]>
    Twice <slope> (a) => (c) { b = LeakyRelu<alpha: float = @slope>(a) c = Add(b, b) }""",
)
text(
    "sequences",
    """g (float[3,2] x) => (float[2,2] y, int64 n) {
        one = Constant<value_int=1>() parts = SplitToSequence<keepdims=0>(x) second = SequenceAt(parts, one)
        empty = SequenceEmpty() a = SequenceInsert(empty, second)
        first = SequenceConstruct(second) b = SequenceInsert(a, second)
        n = SequenceLength(first) y = ConcatFromSequence<axis=1, new_axis=1>(b) }""",
)
