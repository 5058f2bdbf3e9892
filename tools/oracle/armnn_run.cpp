// Runs a .armnn file on the real Arm NN, or converts with Arm's own TfLite parser.
// ARMNN_BACKEND names the one back end to use (CpuRef unless set); there is no fallback.
//
//   armnn-run run MODEL.armnn DIR [-i NAME]... [-o NAME]...
//       Reads DIR/i0.bin, i1.bin, ..., writes DIR/o0.bin, ... (raw, C order) and prints one line
//       per binding: role, binding id, Arm NN data type, scale, offset, dimensions.
//   armnn-run bindings MODEL.armnn [-i NAME]... [-o NAME]...
//       Prints those lines without running.
//   armnn-run accepts MODEL.armnn...
//       Prints the back end's reasons, then "accepted" or "declined" and the path, for each file.
//       Succeeds if the back end takes every layer of all of them.
//   armnn-run convert MODEL.tflite OUT.armnn
//       The steps of ArmnnConverter: the baseline for coverage and speed.

#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>
#include <armnnSerializer/ISerializer.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <list>

namespace {

using Bytes = std::vector<uint8_t>;

Bytes Read(const std::string& path) {
    std::ifstream file(path, std::ios::binary | std::ios::ate);
    if (!file) throw std::runtime_error("cannot read " + path);
    Bytes bytes(file.tellg());
    file.seekg(0).read(reinterpret_cast<char*>(bytes.data()), bytes.size());
    return bytes;
}

void Describe(const char* role, int id, const armnn::TensorInfo& info) {
    std::cout.precision(9);
    std::cout << role << ' ' << id << ' ' << armnn::GetDataTypeName(info.GetDataType()) << ' '
              << info.GetQuantizationScale() << ' ' << info.GetQuantizationOffset();
    for (unsigned i = 0; i < info.GetNumDimensions(); ++i) std::cout << ' ' << info.GetShape()[i];
    std::cout << '\n';
}

void Convert(const char* source, const char* destination) {
    auto parser = armnnTfLiteParser::ITfLiteParser::Create();
    auto network = parser->CreateNetworkFromBinaryFile(source);
    auto serializer = armnnSerializer::ISerializer::Create();
    serializer->Serialize(*network);
    std::ofstream file(destination, std::ios::binary);
    if (!serializer->SaveSerializedToStream(file)) throw std::runtime_error("cannot write the file");
}

void Bindings(const std::string& model, char** names) {
    auto reader = armnnDeserializer::IDeserializer::Create();
    auto network = reader->CreateNetworkFromBinary(Read(model));
    for (; names[0] && names[1]; names += 2) {
        const bool input = std::string(names[0]) == "-i";
        auto [binding, info] = input ? reader->GetNetworkInputBindingInfo(0, names[1])
                                     : reader->GetNetworkOutputBindingInfo(0, names[1]);
        Describe(input ? "input" : "output", binding, info);
    }
}

armnn::IRuntimePtr Runtime() {
    armnn::IRuntime::CreationOptions options;
    options.m_DynamicBackendsPath = BACKENDS;
    return armnn::IRuntime::Create(options);
}

armnn::IOptimizedNetworkPtr Optimized(const armnn::INetwork& network, const armnn::IRuntime& runtime) {
    const char* backend = std::getenv("ARMNN_BACKEND");
    auto optimized = armnn::Optimize(network, {backend ? backend : "CpuRef"}, runtime.GetDeviceSpec());
    if (!optimized) throw std::runtime_error("Optimize failed");
    return optimized;
}

bool Accepts(char** models) {
    auto runtime = Runtime();
    bool all = true;
    for (; *models; ++models) {
        try {
            auto reader = armnnDeserializer::IDeserializer::Create();
            Optimized(*reader->CreateNetworkFromBinary(Read(*models)), *runtime);
            std::cout << "accepted " << *models << std::endl;
        } catch (const std::exception& error) {
            std::cout << error.what() << "\ndeclined " << *models << std::endl;
            all = false;
        }
    }
    return all;
}

void Run(const std::string& model, const std::string& dir, char** names) {
    auto runtime = Runtime();
    auto reader = armnnDeserializer::IDeserializer::Create();
    auto network = reader->CreateNetworkFromBinary(Read(model));

    armnn::NetworkId id;
    std::string error;
    if (runtime->LoadNetwork(id, Optimized(*network, *runtime), error) != armnn::Status::Success)
        throw std::runtime_error("LoadNetwork: " + error);

    std::list<Bytes> given, results;
    armnn::InputTensors inputs;
    armnn::OutputTensors outputs;
    for (; names[0] && names[1]; names += 2) {
        if (std::string(names[0]) == "-i") {
            auto [binding, info] = reader->GetNetworkInputBindingInfo(0, names[1]);
            Describe("input", binding, info);
            given.push_back(Read(dir + "/i" + std::to_string(inputs.size()) + ".bin"));
            if (given.back().size() != info.GetNumBytes())
                throw std::runtime_error(std::string("wrong byte count for input ") + names[1]);
#if ARMNN_MAJOR_VERSION > 22
            info.SetConstant(true);
#endif
            inputs.push_back({binding, armnn::ConstTensor(info, given.back().data())});
        } else {
            auto [binding, info] = reader->GetNetworkOutputBindingInfo(0, names[1]);
            Describe("output", binding, info);
            results.emplace_back(info.GetNumBytes());
            outputs.push_back({binding, armnn::Tensor(info, results.back().data())});
        }
    }
    if (runtime->EnqueueWorkload(id, inputs, outputs) != armnn::Status::Success)
        throw std::runtime_error("EnqueueWorkload failed");

    int index = 0;
    for (const Bytes& result : results)
        std::ofstream(dir + "/o" + std::to_string(index++) + ".bin", std::ios::binary)
            .write(reinterpret_cast<const char*>(result.data()), result.size());
}

}  // namespace

int main(int argc, char** argv) try {
    armnn::ConfigureLogging(true, false, armnn::LogSeverity::Warning);
    const std::string verb = argc > 1 ? argv[1] : "";
    if (verb == "accepts" && argc > 2) return !Accepts(argv + 2);
    if (argc < 4) throw std::runtime_error("usage: see the top of armnn_run.cpp");
    else if (verb == "convert") Convert(argv[2], argv[3]);
    else if (verb == "run") Run(argv[2], argv[3], argv + 4);
    else if (verb == "bindings") Bindings(argv[2], argv + 3);
    else throw std::runtime_error("unknown verb " + verb);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
