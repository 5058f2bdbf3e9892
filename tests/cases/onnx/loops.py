"""Loops that the data may end. Each has inputs `x` and `n`, and a body that makes `go`."""

from tests.cases.onnx.rows import text

CONSTANTS = """yes = Constant<value = bool {1}>() zero = Constant<value_int=0>() one = Constant<value_int=1>()
    six = Constant<value_int=6>() endless = Constant<value_int=9223372036854775807>()
    first = Constant<value_ints=[0]>() half = Constant<value_float=0.5>() row = Gather(x, zero)"""
UNTIL_N = "go = Less(i, n)"


def loop(name, nodes, n=2, **checks):
    text(f"loop-{name}", f"g (float[6,3] x, int64 n) => (y) {{ {CONSTANTS} {nodes} }}", values=(None, [n]), **checks)


def body(carried, results, nodes):
    return f"Loop<body = b (int64 i, bool c, {carried}) => (bool go, {results}) {{ {nodes} }}>"


def with_row(nodes):
    return body("float[3] v", "float[3] w", nodes)


ADD_ROW = "r = Gather(x, i) w = Add(v, r)"
loop("stops", f"y = {with_row(f'{UNTIL_N} {ADD_ROW}')}(six, yes, row)")
loop("never-starts", f"start = Less(zero, n) y = {with_row(f'{UNTIL_N} {ADD_ROW}')}(six, start, row)", n=0)
loop("no-condition", f'y = {with_row(f"{UNTIL_N} {ADD_ROW}")}(six, "", row)')
loop("trips-are-an-input", f"y = {with_row(f'go = Identity(c) {ADD_ROW}')}(n, yes, row)")
loop("least-of-two", f"trips = Min(n, six) y = {with_row('go = Identity(c) w = Sin(v)')}(trips, yes, row)")
loop(
    "own-counter",
    f"""k, y = {
        body(
            "int64 at, float[3] v",
            "int64 next, float[3] w",
            "next = Add(at, one) w = Sin(v) a = Less(next, six) e = Less(next, n) go = And(e, a)",
        )
    }(endless, yes, zero, row)""",
)
# After the exit, the root is NaN, the divisor is 0, and the index lies outside its table.
loop(
    "nan-after-the-exit",
    f"""y = {
        with_row(
            f'''{UNTIL_N} last = Max(n, zero) left = Sub(last, i) f = Cast<to=1>(left) root = Sqrt(f) u = Mul(v, root)
            best = ArgMax<keepdims=0>(u) a = Gather(x, best) twice = Add(i, i) ahead = Add(twice, last)
            r = Gather(x, ahead) more = Add(left, one) q = Div(six, more) g = Cast<to=1>(q) w = Sum(a, r, u, g)'''
        )
    }(six, yes, row)""",
    n=1,
)
loop(
    "window-moves-on",
    f"""start = Unsqueeze(zero, first) k, y = {
        body(
            "int64[1] at, float[3] v",
            "int64[1] next, float[3] w",
            f'''{UNTIL_N} two = Add(one, one) stop = Add(at, two) part = Slice(x, at, stop)
            s = ReduceSum<keepdims=0>(part, first) w = Add(v, s) best = ArgMax(w) next = Add(at, best)''',
        )
    }(six, yes, start, row)""",
)
SCANNED = body("float[3] v", "float[3] w, float[3] s", f"{UNTIL_N} {ADD_ROW} s = Tanh(w)")
loop("gathers", f"k, all = {SCANNED}(six, yes, row) y = ReduceMean(all, first)")
GROWS = body("float[N] v", "float[M] w", f"{UNTIL_N} r = Gather(x, i) w = Concat<axis=0>(v, r)")
loop("grows", f"all = {GROWS}(six, yes, row) y = ReduceMean(all, first)")
loop(
    "ends-at-a-length",
    f"""all = {
        body(
            "float[N] v",
            "float[M] w",
            '''more = Less(i, n) r = ReduceMean(v) s = Sin(r) w = Concat<axis=0>(v, s) size = Size(w)
            fits = Less(size, six) go = And(more, fits)''',
        )
    }(endless, yes, row) y = ReduceMean(all, first)""",
    n=1,
)
LOUD = f"{UNTIL_N} r = Gather(x, i) peak = ReduceMax<keepdims=0>(r) is_loud = Greater(peak, half)"


def if_loud(kind, then, otherwise):
    return f"""w = If<then_branch = t () => ({kind} p) {{ p = {then} }},
        else_branch = e () => ({kind} q) {{ q = {otherwise} }}>(is_loud)"""


loop("holds-an-if", f"""y = {with_row(f"{LOUD} {if_loud('float[3]', 'Add(v, r)', 'Neg(v)')}")}(six, yes, row)""", n=4)
APPENDS = body("float[N] v", "float[M] w", f"{LOUD} {if_loud('float[K]', 'Concat<axis=0>(v, r)', 'Identity(v)')}")
loop("appends-if", f"all = {APPENDS}(six, yes, row) y = ReduceMean(all, first)", n=4)
LIST = "seq(float[3])"
for appends in (
    f"{UNTIL_N} r = Gather(x, i) w = SequenceInsert(v, r)",
    f"{LOUD} {if_loud(LIST, 'SequenceInsert(v, r)', 'Identity(v)')}",
):
    for new_axis in (0, 1):
        loop(
            "fills-a-sequence",
            f"""none = SequenceEmpty() rows = {body(f"{LIST} v", f"{LIST} w", appends)}(six, yes, none)
            more = SequenceInsert(rows, row) all = ConcatFromSequence<axis=0, new_axis={new_axis}>(more)
            y = ReduceMean(all, first)""",
            n=3,
        )
