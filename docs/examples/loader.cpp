// loader MODEL.armnn BACKEND INPUT_NAME INPUT.bin OUTPUT_NAME OUTPUT.bin
#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>

#include <fstream>
#include <iostream>
#include <iterator>

static std::vector<uint8_t> Read(const char* path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error(std::string("cannot read ") + path);
    return {std::istreambuf_iterator<char>(file), {}};
}

int main(int argc, char** argv) try {
    if (argc != 7) throw std::runtime_error("usage: see the top of loader.cpp");
    auto reader = armnnDeserializer::IDeserializer::Create();
    auto network = reader->CreateNetworkFromBinary(Read(argv[1]));

    armnn::IRuntime::CreationOptions options;
#ifdef BACKENDS  // the folder of the back ends, where Arm NN is not installed system-wide
    options.m_DynamicBackendsPath = BACKENDS;
#endif
    auto runtime = armnn::IRuntime::Create(options);
    armnn::NetworkId id;
    auto optimized = armnn::Optimize(*network, {argv[2]}, runtime->GetDeviceSpec());
    if (runtime->LoadNetwork(id, std::move(optimized)) != armnn::Status::Success)
        throw std::runtime_error("cannot load the network");

    auto [inputId, inputInfo] = reader->GetNetworkInputBindingInfo(0, argv[3]);
    auto [outputId, outputInfo] = reader->GetNetworkOutputBindingInfo(0, argv[5]);
    std::vector<uint8_t> input = Read(argv[4]), output(outputInfo.GetNumBytes());
    if (input.size() != inputInfo.GetNumBytes()) throw std::runtime_error("the input has the wrong size");
    inputInfo.SetConstant(true);
    if (runtime->EnqueueWorkload(id, {{inputId, armnn::ConstTensor(inputInfo, input.data())}},
                                 {{outputId, armnn::Tensor(outputInfo, output.data())}}) != armnn::Status::Success)
        throw std::runtime_error("inference failed");
    std::ofstream(argv[6], std::ios::binary).write(reinterpret_cast<char*>(output.data()), output.size());
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
