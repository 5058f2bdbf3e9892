"""ai.onnx.ml but for its trees, and the experimental operators of early opsets."""

import numpy as np
from onnx import numpy_helper

from tests.cases.onnx.rows import F, L, case, f32, graph
from tests.cases.weights import W

ML = "ai.onnx.ml."
case("Affine", F(2, 3), alpha=2.0, beta=-1.0, opset=8)
case("ImageScaler", F(1, 3, 2, 2), scale=0.5, bias=[1.0, 2.0, 3.0], opset=8)
case("Crop", F(1, 2, 6, 7), border=[1, 2, 3, 1], opset=8)
case("Crop", F(1, 2, 6, 7), border=[1, 2, 0, 0], scale=[2, 3], opset=8)

case(ML + "Scaler", F(2, 3), offset=[0.1, 0.2, 0.3], scale=[2.0, 3.0, 0.5])
case(ML + "Scaler", L(4), offset=[1.0], scale=[0.5])
for norm in ("MAX", "L1", "L2"):
    case(ML + "Normalizer", F(4, 3), norm=norm, values=([1, -4, 2, 0, 0, 0, -1, -2, -3, 0, -1, -2],))
for transform in ("NONE", "LOGISTIC", "SOFTMAX"):
    for rows, labels in ((1, [4, 7]), (2, [0, 1]), (3, [5, -1, 9])):
        model = {"coefficients": W(4 * rows).tolist(), "intercepts": W(rows).tolist(), "post_transform": transform}
        case(ML + "LinearClassifier", F(9, 4), **model, classlabels_ints=labels, out=2)
        if rows < 3:
            case(ML + "LinearRegressor", F(3, 4), **model, targets=rows)
case(ML + "LinearRegressor", F(4), coefficients=W(4).tolist())
case(ML + "ArrayFeatureExtractor", F(2, 5), [4, 0, 1])
case(ML + "ArrayFeatureExtractor", [3, 5, 7], L(4, 1), values=((0, 2),))

GAPS = [1, np.nan, -2, np.nan, np.inf, 0]
case(ML + "Binarizer", F(2, 3), threshold=1.0, values=([1, 1.5, -2, 0, 3, 1],))
case(ML + "Imputer", F(2, 3), imputed_value_floats=[5.0, 6.0, 7.0], replaced_value_float=np.nan, values=(GAPS,))
case(ML + "Imputer", F(2, 3), imputed_value_floats=[5.0], replaced_value_float=-2.0, values=(GAPS,))
case(ML + "Imputer", L(9, 2), imputed_value_int64s=[5, 6], replaced_value_int64=-1, values=((-1, 1),))
case(ML + "FeatureVectorizer", F(2, 3), F(2, 1), F(2, 4), inputdimensions=[3, 2, 2])
case(ML + "OneHotEncoder", L(9, 1), cats_int64s=[3, -1, 0], values=((-1, 3),))
case(ML + "OneHotEncoder", F(9), cats_int64s=[2, -1, 0])
for keys, x, given in (
    ({"keys_int64s": [4, -1, 2]}, L(9, 1), (-1, 4)),
    ({"keys_floats": [1, np.nan, 0.0]}, F(6), GAPS),
):
    for values in ({"values_int64s": [7, 8, 9]}, {"values_floats": [0.5, 1.5, 2.5], "default_float": 0.25}):
        case(ML + "LabelEncoder", x, **keys, **values, values=(given,))
TENSORS = {"keys_tensor": np.int64([1, 3]), "values_tensor": f32([0.5, 2]), "default_tensor": f32([-4])}
case(ML + "LabelEncoder", L(9), **{name: numpy_helper.from_array(x) for name, x in TENSORS.items()}, values=((0, 3),))


@graph("ZipMap")
def _(m):
    model = {"coefficients": W(12).tolist(), "intercepts": W(3).tolist(), "classlabels_ints": [1, 4, 6]}
    label, scores = m.op(ML + "LinearClassifier", m.input("x", (5, 4)), **model, post_transform="SOFTMAX", out=2)
    return [label, m.op(ML + "ZipMap", scores, classlabels_int64s=[1, 4, 6])]


def machine(kernel, vectors, rows, gamma=0.3, degree=3.0):
    return {
        "kernel_type": kernel,
        "kernel_params": [gamma, 0.5, degree],
        "support_vectors": (3 * W(vectors * 4)).tolist(),
        "coefficients": W(rows * vectors).tolist(),
    }


def classifier(kernel, counts, *, probabilities=False, **attributes):
    pairs = len(counts) * (len(counts) - 1) // 2
    if probabilities:
        attributes |= {"prob_a": (W(pairs) - 3).tolist(), "prob_b": W(pairs).tolist()}
    case(
        ML + "SVMClassifier",
        F(20, 4),
        **machine(kernel, sum(counts), len(counts) - 1),
        rho=(W(pairs) / 9).tolist(),
        vectors_per_class=counts,
        classlabels_ints=[7, 2, 4, 9, 5][: len(counts)],
        out=2,
        **attributes,
    )


for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID"):
    case(ML + "SVMRegressor", F(5, 4), **machine(kernel, 6, 1), n_supports=6, rho=[0.2])
    classifier(kernel, [3, 2, 4])
# A kernel this narrow takes the differences themselves.
case(ML + "SVMRegressor", F(5, 4), **machine("RBF", 30, 1, gamma=9.0), n_supports=30, rho=[0.0], values=((-1, 1),))
case(ML + "SVMRegressor", F(20, 4), **machine("RBF", 6, 1), n_supports=6, rho=[0.0], one_class=1)
case(ML + "SVMRegressor", F(4), coefficients=W(4).tolist(), rho=[0.2], kernel_params=[0.0] * 3)
for transform in ("NONE", "LOGISTIC", "SOFTMAX"):
    classifier("RBF", [3, 4], post_transform=transform)
classifier("RBF", [3, 2, 2], post_transform="SOFTMAX")
for counts in ([3, 4], [3, 2, 4], [2, 3, 1, 2, 2]):
    classifier("RBF", counts, probabilities=True)
for labels in ([3, 8], [3, 8, 1]):
    model = {"coefficients": W(4 * len(labels)).tolist(), "rho": [0.1], "kernel_params": [0.0] * 3}
    case(ML + "SVMClassifier", F(20, 4), **model, classlabels_ints=labels, out=2)
