"""Programs on sequences: padded ones in both dialects, and ragged ones in the legacy dialect."""

import paddle
from kit import floats, given, integers, program, raw, weight
from paddle import nn
from paddle.static import nn as lod

OFFSETS = [[0, 3, 4, 8]], [[0, 5]], [[0, 1, 3, 6, 7]]
ROWS = [offsets[0][-1] for offsets in OFFSETS]


@program(x=floats((2, 4, 3), (3, 5, 3)), lengths=given([4, 2], [1, 5, 3]))
class Recurrent(nn.Layer):
    labels = (
        *("lstm", "lstm h", "lstm c", "gru", "gru h", "masked gru", "masked gru h"),
        *("relu", "relu h", "tanh", "tanh h"),
    )

    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(3, 2, 2, "bidirect"), nn.GRU(3, 2)
        self.masked = nn.GRU(3, 2, direction="bidirect")
        self.relu = nn.SimpleRNN(3, 2, 2, time_major=True, activation="relu")
        self.tanh = nn.SimpleRNN(3, 2)

    def forward(self, x, lengths):
        y, (h, c) = self.lstm(x, sequence_length=lengths)
        gru, masked = self.gru(x, x[:, 0, :2].unsqueeze(0)), self.masked(x, None, lengths)
        return y, h, c, *gru, *masked, *self.relu(x), *self.tanh(x)


@program(x=floats((2, 4, 5), (3, 5, 5)), lengths=given([3, 2], [1, 5, 3]))
def viterbi(x, lengths):
    return {
        "plain": paddle.text.viterbi_decode(x, weight(5, 5), lengths, False),
        "with end tags": paddle.text.viterbi_decode(x, weight(5, 5), lengths),
    }


@program(
    only_legacy=True,
    x=floats(*((rows, 12) for rows in ROWS), lods=OFFSETS),
    each=floats((3, 3), (1, 3), (4, 3)),
)
def ragged(x, each):
    def gru(inputs=None, **options):
        inputs = {"Input": x, "Weight": weight(4, 12), "Bias": weight(1, 12)} | (inputs or {})
        return raw("gru", inputs, "Hidden BatchGate BatchResetHiddenPrev BatchHidden", **options)[0]

    def lstm(width, inputs=None, **options):
        inputs = {"Input": x, "Weight": weight(3, 12), "Bias": weight(1, width)} | (inputs or {})
        return raw("lstm", inputs, "Hidden Cell BatchGate BatchCellPreAct", **options)[0]

    def crf(**inputs):
        return raw("crf_decoding", inputs | {"Transition": weight(6, 4)}, "ViterbiPath", "int64")

    narrow = raw("mul", {"X": x, "Y": weight(12, 4)})
    padded, lengths = lod.sequence_pad(narrow, paddle.full([1], 0.5))
    pools = ("sum", "average", "sqrt", "max", "first", "last")
    state = paddle.concat([each, each[:, :1]], 1)
    return {
        "gru": [
            gru(),
            gru({"H0": state}, is_reverse=True, origin_mode=True, activation="relu"),
            gru(activation="identity"),
        ],
        "lstm": [
            lstm(21),
            lstm(12, {"H0": each, "C0": -each}, use_peepholes=False, is_reverse=True),
            lstm(21, candidate_activation="relu", cell_activation="sigmoid"),
        ],
        "crf_decoding": [crf(Emission=narrow), crf(Emission=padded, Length=lengths)],
        "sequence_pool": [lod.sequence_pool(narrow, kind, is_test=True) for kind in pools],
        "sequence_softmax": lod.sequence_softmax(raw("mul", {"X": x, "Y": weight(12, 1)})),
        "sequence_reverse": lod.sequence_reverse(narrow),
        "sequence_expand": [lod.sequence_expand(each, x), lod.sequence_expand(narrow, x)],
        "sequence_expand_as": lod.sequence_expand_as(each, x),
        "sequence_pad": [padded, lengths, lod.sequence_pad(narrow, weight(4), 6)[0]],
        "sequence_unpad": lod.sequence_unpad(padded * 2, lengths),
        "sequence_conv": lod.sequence_conv(narrow, 2, 4, padding_start=-1),
        "lod_reset": [
            raw("lod_reset", {"X": paddle.argmax(x, 1, True), "Y": x}, dtype_of_result="float32"),
            raw("lod_reset", {"X": weight(3, 2)}, target_lod=[0, 1, 3]),
        ],
        "rowwise": nn.functional.softmax(paddle.concat([paddle.tanh(narrow) + weight(4), x], 1)),
    }


@program(
    only_legacy=True,
    words=integers(
        (9, 1), (4, 1), high=6, lods=([[0, 2, 2, 5, 6, 9], [0, 2, 3, 5]], [[0, 1, 4], [0, 2]])
    ),
)
def documents(words):
    """Two levels: words in sentences, one of them empty, and sentences in documents."""
    vectors = raw("lookup_table", {"Ids": words, "W": weight(6, 3)})
    sentences = lod.sequence_pool(vectors, "max", is_test=True, pad_value=-3.0)
    return {
        "words": paddle.tanh(vectors),
        "sentences": sentences,
        "documents": lod.sequence_pool(sentences, "average", is_test=True),
    }
