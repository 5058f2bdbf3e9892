// Loads a .armnn file and runs it. armnn-run and the headers of `armnnc header` both contain this text.

#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>

#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <mutex>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace armnnc {

using Bytes = std::vector<std::uint8_t>;

struct Options {
    std::string backends = "CpuAcc";  // in order of preference, such as "GpuAcc,CpuAcc"
    unsigned threads = 0;             // of CpuAcc; 0 leaves the choice to Arm NN
    bool fp16 = false;                // compute float32 layers in float16
    bool fastMath = false;            // allow faster, less exact kernels
    std::string kernelFolder{};       // keeps GpuAcc's compiled kernels and tuning from one start to the next
    bool tune = false;                // tune the kernels that the folder has no tuning for
    std::shared_ptr<armnn::IRuntime> runtime{};  // the program's own, if it has one
};

// No back end takes one of the layers.
struct Declined : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// An input or output, found by its name or else by its id, with the memory for its values.
struct Binding {
    bool byName = true;
    std::string name{};
    armnn::LayerBindingId id = 0;
    armnn::TensorInfo info{};
    Bytes bytes{};
};

// An output that is the input of the next run. `initial` is repeated to fill the input for the first.
struct Carried {
    std::size_t input = 0, output = 0;
    Bytes initial{};
};

inline Bytes Read(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file || !std::filesystem::is_regular_file(path)) throw std::runtime_error("cannot read " + path);
    Bytes bytes(static_cast<std::size_t>(std::filesystem::file_size(path)));
    if (!file.read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(bytes.size())))
        throw std::runtime_error("cannot read all of " + path);
    return bytes;
}

// The C library keeps freed memory for itself until it is asked.
inline void ReturnFreedMemory() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

inline bool KeepsKernels(const Options& options) {
    return !options.kernelFolder.empty() && options.backends.find("GpuAcc") != std::string::npos;
}

// Back ends and the GPU belong to the process, so all its models share a runtime. The first one's options set it up,
// and the tuning is saved when the last one is gone.
inline std::shared_ptr<armnn::IRuntime> SharedRuntime(const Options& options, bool timeKernels = false) {
    static std::mutex mutex;
    static std::weak_ptr<armnn::IRuntime> shared;
    const std::lock_guard<std::mutex> lock(mutex);
    if (auto runtime = shared.lock()) return runtime;
    armnn::IRuntime::CreationOptions creation;
#ifdef ARMNNC_BACKENDS_FOLDER  // where the back ends are libraries of their own, and not installed system-wide
    creation.m_DynamicBackendsPath = ARMNNC_BACKENDS_FOLDER;
#endif
    creation.m_EnableGpuProfiling = timeKernels;
    const std::string tuning = options.kernelFolder + "/tuning.csv";
    if (KeepsKernels(options) && (options.tune || std::filesystem::exists(tuning))) {
        const int level = options.tune ? 1 : 0;
        creation.m_BackendOptions.push_back({"GpuAcc", {{"TuningLevel", level}, {"TuningFile", tuning}}});
    }
    std::shared_ptr<armnn::IRuntime> runtime = armnn::IRuntime::Create(creation);
    shared = runtime;
    return runtime;
}

// `kernels` is a file of compiled kernels, which Arm NN fills if `save` is set, and otherwise reads.
inline auto OptimizerOptions(const Options& options, const std::string& kernels, [[maybe_unused]] bool save) {
#if ARMNN_MAJOR_VERSION >= 33
    armnn::OptimizerOptionsOpaque chosen;
    chosen.SetReduceFp32ToFp16(options.fp16);
    chosen.AddModelOption({"CpuAcc", {{"FastMathEnabled", options.fastMath}, {"NumberOfThreads", options.threads}}});
    chosen.AddModelOption(
        {"GpuAcc",
         {{"FastMathEnabled", options.fastMath}, {"CachedNetworkFilePath", kernels}, {"SaveCachedNetwork", save}}});
#else
    armnn::OptimizerOptions chosen;
    chosen.m_ReduceFp32ToFp16 = options.fp16;
    if (options.fastMath || options.threads || !kernels.empty())
        throw std::runtime_error("fast math, the number of threads and a folder for kernels need Arm NN 23.08");
#endif
    return chosen;
}

inline armnn::IOptimizedNetworkPtr Optimized(const armnn::INetwork& network, const armnn::IRuntime& runtime,
                                             const Options& options, const std::string& kernels = "",
                                             bool save = false) {
    std::vector<armnn::BackendId> backends;
    std::istringstream list(options.backends);
    for (std::string name; std::getline(list, name, ',');) backends.emplace_back(name);
    std::vector<std::string> messages;
    try {
        auto optimized = armnn::Optimize(network, backends, runtime.GetDeviceSpec(),
                                         OptimizerOptions(options, kernels, save),
                                         armnn::Optional<std::vector<std::string>&>(messages));
        if (!optimized) throw std::runtime_error(messages.empty() ? "Optimize failed" : messages.back());
        return optimized;
    } catch (const std::exception&) {
        // Each back end gives its reason, and then comes the verdict on a layer that none took.
        for (std::size_t at = 1; at < messages.size(); ++at)
            if (messages[at].find("not supported on any") != std::string::npos) throw Declined(messages[at - 1]);
        throw;
    }
}

// The network has its own copy of the weights, so the file's bytes and the reader end here.
inline armnn::INetworkPtr Deserialized(Bytes&& file, std::vector<Binding>& inputs, std::vector<Binding>& outputs) {
    const Bytes content = std::move(file);
    auto reader = armnnDeserializer::IDeserializer::Create();
    auto network = reader->CreateNetworkFromBinary(content);
    for (auto* bindings : {&inputs, &outputs})
        for (Binding& binding : *bindings) {
            if (!binding.byName) continue;
            const auto [id, info] = bindings == &inputs ? reader->GetNetworkInputBindingInfo(0, binding.name)
                                                        : reader->GetNetworkOutputBindingInfo(0, binding.name);
            binding.id = id;
            binding.info = info;
        }
    return network;
}

// A loaded file. Every input and output of it must be listed.
class Model {
public:
    Model(Bytes&& content, const Options& options, std::vector<Binding> allInputs, std::vector<Binding> allOutputs)
        : inputs(std::move(allInputs)),
          outputs(std::move(allOutputs)),
          m_Runtime(options.runtime ? options.runtime : SharedRuntime(options)),
          m_Tunes(options.tune) {
        const std::string kernels = KeepsKernels(options) ? KernelFile(content, options) : "";
        auto network = Deserialized(std::move(content), inputs, outputs);
        if (kernels.empty()) {
            auto optimized = Optimized(*network, *m_Runtime, options);
            network.reset();  // with the weights that optimising has replaced
            Load(std::move(optimized));
        } else {
            LoadWithKernels(*network, options, kernels);
            network.reset();
        }
        for (Binding& input : inputs) {
            if (!input.byName) input.info = m_Runtime->GetInputTensorInfo(m_Id, input.id);
#if ARMNN_MAJOR_VERSION >= 26
            input.info.SetConstant(true);
#endif
            input.bytes.resize(input.info.GetNumBytes());
        }
        for (Binding& output : outputs) {
            if (!output.byName) output.info = m_Runtime->GetOutputTensorInfo(m_Id, output.id);
            output.bytes.resize(output.info.GetNumBytes());
        }
        ReturnFreedMemory();
    }

    Model(const Model&) = delete;
    Model& operator=(const Model&) = delete;
    ~Model() { m_Runtime->UnloadNetwork(m_Id); }

    void Carry(Carried pair) {
        const std::size_t size = inputs.at(pair.input).bytes.size();
        if (size != outputs.at(pair.output).bytes.size() || pair.initial.empty() || size % pair.initial.size())
            throw std::runtime_error("the state does not fit input " + inputs[pair.input].name);
        Restart(pair);
        carried.push_back(std::move(pair));
    }

    void Reset() {
        for (const Carried& pair : carried) Restart(pair);
    }

    // One inference and nothing else, so it can be repeated.
    void Infer() {
        armnn::InputTensors given;
        armnn::OutputTensors made;
        for (Binding& input : inputs) given.emplace_back(input.id, armnn::ConstTensor(input.info, input.bytes.data()));
        for (Binding& output : outputs) made.emplace_back(output.id, armnn::Tensor(output.info, output.bytes.data()));
        if (m_Runtime->EnqueueWorkload(m_Id, given, made) != armnn::Status::Success)
            throw std::runtime_error("EnqueueWorkload failed");
    }

    void Run() {
        Infer();
        if (!m_HasRun) {
            if (m_Tunes) Infer();  // the tuner repeats each kernel, which can spoil that run's results
            ReturnFreedMemory();   // back ends rearrange the weights in the first run
            m_HasRun = true;
        }
        for (Binding& output : outputs)
            if (output.info.GetDataType() == armnn::DataType::Boolean)
                for (std::uint8_t& value : output.bytes) value = value != 0;  // CpuAcc writes 255 for true
        for (const Carried& pair : carried) inputs[pair.input].bytes.swap(outputs[pair.output].bytes);
    }

    auto Profiler() const { return m_Runtime->GetProfiler(m_Id); }

    std::vector<Binding> inputs, outputs;
    std::vector<Carried> carried{};

private:
    static std::string KernelFile(const Bytes& content, const Options& options) {
        std::filesystem::create_directories(options.kernelFolder);
        const std::string_view text(reinterpret_cast<const char*>(content.data()), content.size());
        std::ostringstream path;
        path << options.kernelFolder << '/' << std::hex << std::hash<std::string_view>()(text) << '-' << ARMNN_VERSION
             << (options.fp16 ? "-fp16" : "") << (options.fastMath ? "-fast" : "") << ".kernels";
        return path.str();
    }

    void Load(armnn::IOptimizedNetworkPtr optimized) {
        std::string error;
        if (m_Runtime->LoadNetwork(m_Id, std::move(optimized), error) != armnn::Status::Success)
            throw std::runtime_error("LoadNetwork: " + error);
    }

    void LoadWithKernels(const armnn::INetwork& network, const Options& options, const std::string& kernels) {
        namespace fs = std::filesystem;
        if (fs::exists(kernels)) try {
            return Load(Optimized(network, *m_Runtime, options, kernels));
        } catch (const std::exception&) {
            fs::remove(kernels);  // damaged, or from another driver
        }
        // Arm NN writes only to a file that exists, and no other process must find it half written.
        const std::string unfinished = kernels + "." + std::to_string(getpid());
        if (!std::ofstream(unfinished)) throw std::runtime_error("cannot write to " + options.kernelFolder);
        try {
            Load(Optimized(network, *m_Runtime, options, unfinished, true));
        } catch (const std::exception&) {
            fs::remove(unfinished);
            throw;
        }
        if (fs::is_empty(unfinished)) fs::remove(unfinished);
        else fs::rename(unfinished, kernels);
    }

    void Restart(const Carried& pair) {
        Bytes& bytes = inputs[pair.input].bytes;
        for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = pair.initial[at % pair.initial.size()];
    }

    std::shared_ptr<armnn::IRuntime> m_Runtime;
    armnn::NetworkId m_Id = 0;
    bool m_Tunes, m_HasRun = false;
};

}  // namespace armnnc
