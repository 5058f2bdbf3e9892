// loader MODEL.armnn BACKEND[,BACKEND]... [-i NAME FILE]... [-o NAME FILE]...
// Reads each input from its file and writes each output to its file, as raw values in C order.
// With one of each, the flags can be left out.
#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>

#include <fstream>
#include <iostream>
#include <iterator>
#include <list>
#include <sstream>

using Bytes = std::vector<uint8_t>;

static Bytes Read(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot read " + path);
    return {std::istreambuf_iterator<char>(file), {}};
}

int main(int argc, char** argv) try {
    std::vector<std::string> words(argv, argv + argc);
    if (argc == 7) words = {argv[0], argv[1], argv[2], "-i", argv[3], argv[4], "-o", argv[5], argv[6]};
    if (words.size() < 6 || words.size() % 3) throw std::runtime_error("usage: see the top of loader.cpp");
    auto reader = armnnDeserializer::IDeserializer::Create();
    auto network = reader->CreateNetworkFromBinary(Read(words[1]));

    armnn::IRuntime::CreationOptions options;
#ifdef ARMNNC_BACKENDS_FOLDER  // the folder of the back ends, where Arm NN is not installed system-wide
    options.m_DynamicBackendsPath = ARMNNC_BACKENDS_FOLDER;
#endif
    auto runtime = armnn::IRuntime::Create(options);
    std::vector<armnn::BackendId> backends;
    std::istringstream preferred(words[2]);
    for (std::string name; std::getline(preferred, name, ',');) backends.emplace_back(name);
    armnn::NetworkId id;
    std::string error;
    if (runtime->LoadNetwork(id, armnn::Optimize(*network, backends, runtime->GetDeviceSpec()), error) !=
        armnn::Status::Success)
        throw std::runtime_error("cannot load the network: " + error);

    // Arm NN's tensors only point to their memory, which these lists keep in place.
    std::list<Bytes> given;
    std::list<std::pair<std::string, Bytes>> results;
    armnn::InputTensors inputs;
    armnn::OutputTensors outputs;
    for (size_t at = 3; at < words.size(); at += 3) {
        const std::string &flag = words[at], &name = words[at + 1], &path = words[at + 2];
        if (flag == "-i") {
            auto [binding, info] = reader->GetNetworkInputBindingInfo(0, name);
            const Bytes& bytes = given.emplace_back(Read(path));
            if (bytes.size() != info.GetNumBytes())
                throw std::runtime_error(path + " must have " + std::to_string(info.GetNumBytes()) + " bytes");
            info.SetConstant(true);
            inputs.push_back({binding, armnn::ConstTensor(info, bytes.data())});
        } else if (flag == "-o") {
            auto [binding, info] = reader->GetNetworkOutputBindingInfo(0, name);
            Bytes& bytes = results.emplace_back(path, Bytes(info.GetNumBytes())).second;
            outputs.push_back({binding, armnn::Tensor(info, bytes.data())});
        } else {
            throw std::runtime_error("expected -i or -o, not " + flag);
        }
    }
    // Every input and every output must be bound.
    if (runtime->EnqueueWorkload(id, inputs, outputs) != armnn::Status::Success)
        throw std::runtime_error("inference failed");
    for (const auto& [path, bytes] : results)
        if (!std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(bytes.data()), bytes.size()).flush())
            throw std::runtime_error("cannot write " + path);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
