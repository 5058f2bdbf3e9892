// Classifies a camera's frames. It reads their bytes from standard input, and prints each one's best class and score.
//
//   armnnc convert model.onnx -o classifier.armnn --pixels rgb --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225
//   armnnc header classifier.armnn
//   g++ -std=c++17 -O2 -I. classify.cpp -larmnn -larmnnSerializer -o classify
//   ffmpeg -i /dev/video0 -s 224x224 -pix_fmt rgb24 -f rawvideo - | ./classify classifier.armnn CpuAcc
#include "classifier.hpp"

#include <cstdio>
#include <iostream>

int main(int argc, char** argv) try {
    if (argc != 3) throw std::runtime_error("usage: classify classifier.armnn BACKEND[,BACKEND]... < FRAMES");
    Classifier model(argv[1], {argv[2]});
    // The members have the names of the model's bindings. This form takes them whatever they are called.
    const auto& [frame] = model.inputs;
    const auto& [scores] = model.outputs;
    static_assert(sizeof frame[0] == 1, "the file must take bytes: convert with --pixels");

    while (const std::size_t count = std::fread(frame.data(), 1, frame.size(), stdin)) {
        if (count < frame.size()) throw std::runtime_error("a frame has " + std::to_string(frame.size()) + " bytes");
        model.Run();
        std::size_t best = 0;
        for (std::size_t at = 1; at < scores.size(); ++at)
            if (scores.Real(at) > scores.Real(best)) best = at;
        std::cout << best << ' ' << scores.Real(best) << std::endl;
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
