// Uses several generated classes at once. Each scene prints lines of a word and its numbers or text.
#include "counter.hpp"
#include "decoder.hpp"
#include "front.hpp"
#include "lstm.hpp"
#include "laconic.hpp"
#include "odd.hpp"
#include "reader.hpp"
#include "sized.hpp"
#include "talker.hpp"
#include "total.hpp"

#include "total.hpp"  // a second time does no harm

#include <iostream>

namespace {

const armnnc::Options options{"CpuRef"};

template <typename Tensor>
void Print(const char* word, const Tensor& tensor) {
    std::cout << word;
    for (std::size_t at = 0; at < tensor.size(); ++at) std::cout << ' ' << tensor.Real(at);
    std::cout << '\n';
}

template <typename Work>
void Attempt(const char* word, Work work) try {
    work();
} catch (const std::exception& error) {
    std::cout << word << ' ' << error.what() << '\n';
}

template <typename Tensor>
void Read(const Tensor& tensor) {
    double real = 0;
    for (std::size_t at = 0; at < tensor.size() && std::cin >> real; ++at) tensor.SetReal(at, real);
}

void State() {
    Total model("total.armnn", options);
    const auto& [given] = model.inputs;
    const auto& [total] = model.outputs;
    std::fill(given.begin(), given.end(), 10.0f);
    for (int run = 0; run < 3; ++run) {
        if (run == 2) model.Reset();
        model.Run();
        Print("total", total);
    }
}

void Stream() {
    Lstm model("lstm.armnn", options);
    static_assert(std::is_same_v<decltype(model.inputs.frame), armnnc::Tensor<std::int8_t, 1, 1, 5>>);
    static_assert(decltype(model.outputs.result)::shape[2] == 4);
    while (Read(model.inputs.frame), std::cin) {
        model.Run();
        Print("result", model.outputs.result);
    }
}

void Decode() {
    Reader reader("reader.armnn", options);
    Decoder decoder("decoder.armnn", options);
    Read(reader.inputs.input_ids);
    reader.Run();
    Print("logits", reader.outputs.logits);
    decoder.SetState(reader.GetState());
    while (Read(decoder.inputs.input_ids), std::cin) {
        try {
            decoder.Run();
        } catch (const armnnc::CacheFull&) {
            std::cout << "full " << decoder.Position() << '\n';
            decoder.slidingWindow = true;
            decoder.Run();
        }
        Print("logits", decoder.outputs.logits);
    }
    Attempt("foreign", [&] { decoder.SetState(Total("total.armnn", options).GetState()); });
}

void FromTheFront() {
    Front model("front.armnn", options);
    Attempt("full", [&] {
        for (;;) {
            Read(model.inputs.x);
            model.Run();
            Print("y", model.outputs.y);
        }
    });
}

void Sizes() {
    Sized model("sized.armnn", options);
    model.keepSizes = 1;
    Attempt("long", [&] {
        for (double length = 0; std::cin >> length;) {
            model.Resize(static_cast<std::size_t>(length));
            Read(model.inputs.x);
            model.Run();
            Print("y", model.outputs.y);
            std::cout << "rows " << model.outputs.y.shape[2] << '\n';
        }
    });
}

template <typename Decoder>
void Prompt(const char* file) {
    Decoder model(file, options);
    model.Resize(5, 1);
    Read(model.inputs.heard);
    Attempt("full", [&] {
        for (double tokens = 0; std::cin >> tokens;) {
            model.Resize(5, static_cast<std::size_t>(tokens));
            Read(model.inputs.input_ids);
            model.Run();
            Print("logits", model.outputs.logits);
        }
    });
}

void Names() {
    Odd model("odd.armnn", options);
    Read(model.inputs.input_class);
    Read(model.inputs.input_0);
    Read(model.inputs.a_b);
    Read(model.inputs.a_b_1);
    model.Run();
    Print("half", model.outputs.output_errno);
    Print("whole", model.outputs.exit_1_n);
    Print("bytes", model.outputs.output);
    Print("greater", model.outputs.is_greater);
}

void Contract() {
    Counter model("counter.armnn", options);
    const auto count = [&](int id) {
        model.inputs.id[0] = id;
        model.Run();
        Print("total", model.outputs.total);
    };
    count(4);
    Attempt("table", [&] { count(9); });
    Attempt("room", [&] { count(7); });
    model.truncate = true;
    count(7);
    model.truncate = model.check = false;
    count(7);
}

void Mistakes() {
    Attempt("missing", [] { Total("absent.armnn", options); });
    Attempt("other", [] { Lstm("rescaled.armnn", options); });
    Attempt("backend", [] { Total("total.armnn", {"NoSuchAcc"}); });
    Attempt("new", [] { Front("front.armnn", options); });
}

}  // namespace

int main(int, char** argv) {
    std::cout.precision(9);
    const std::map<std::string, void (*)()> scenes{{"state", State},        {"stream", Stream}, {"decode", Decode},
                                                   {"front", FromTheFront}, {"names", Names},   {"mistakes", Mistakes},
                                                   {"contract", Contract},  {"sizes", Sizes},
                                                   {"prompt", [] { Prompt<Talker>("talker.armnn"); }},
                                                   {"last", [] { Prompt<Laconic>("laconic.armnn"); }}};
    scenes.at(argv[1])();
}
