// Loads a .armnn file and runs it. armnn-run and the headers of `armnnc header` both contain this text.

#include <armnn/ArmNN.hpp>
#include <armnnDeserializer/IDeserializer.hpp>

#include <link.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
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

// An input or output, found by its name or else by its id.
struct Binding {
    bool byName = true;
    std::string name{};
    armnn::LayerBindingId id = 0;
    armnn::TensorInfo info{};
    Bytes* bytes = nullptr;

    std::string Key() const { return byName ? "=" + name : "#" + std::to_string(id); }
};

// The memory of a file's bindings. Its graphs share those that have one name and size, and it outlasts them.
class Tensors {
public:
    Bytes& Input(const std::string& key, std::size_t size) { return Found("i" + key, size); }
    Bytes& Output(const std::string& key, std::size_t size) { return Found("o" + key, size); }

private:
    Bytes& Found(const std::string& key, std::size_t size) {
        return m_Tensors.try_emplace({key, size}, size).first->second;
    }

    std::map<std::pair<std::string, std::size_t>, Bytes> m_Tensors;
};

// `pattern` is repeated to the end.
inline void Fill(Bytes& bytes, const Bytes& pattern) {
    if (pattern.empty() || bytes.size() % pattern.size()) throw std::runtime_error("the values do not fit the tensor");
    std::memcpy(bytes.data(), pattern.data(), pattern.size());
    for (std::size_t done = pattern.size(); done < bytes.size(); done *= 2)
        std::memcpy(bytes.data() + done, bytes.data(), std::min(done, bytes.size() - done));
}

// An output that a later run takes as the input with that key. If the input has `room`, it is a cache: in each of its
// `blocks`, the output's rows are stored after the filled ones. Otherwise the output replaces it.
struct Carried {
    std::size_t output = 0;
    std::string input{};
    std::size_t blocks = 1, room = 0, rows = 0;
};

// It stays the same file while it is open, even if another takes its name.
class File {
public:
    explicit File(const std::string& itsPath) : path(itsPath), m_Stream(itsPath, std::ios::binary) {
        if (!m_Stream || !std::filesystem::is_regular_file(path)) throw std::runtime_error("cannot read " + path);
    }

    Bytes Read() {
        Bytes bytes(static_cast<std::size_t>(m_Stream.seekg(0, std::ios::end).tellg()));
        if (!m_Stream.seekg(0).read(reinterpret_cast<char*>(bytes.data()), static_cast<std::streamsize>(bytes.size())))
            throw std::runtime_error("cannot read all of " + path);
        return bytes;
    }

    const std::string path;

private:
    std::ifstream m_Stream;
};

// Arm NN reads the graph that a file's first four bytes lead to. That one is number 0, and its field 16 lists the rest.
inline void SelectGraph(Bytes& file, std::size_t number) {
    if (!number) return;
    const auto read = [&](std::size_t at, auto value) {
        if (at + sizeof value > file.size()) throw std::runtime_error("the file is damaged");
        std::memcpy(&value, file.data() + at, sizeof value);
        return value;
    };
    const auto follow = [&](std::uint32_t at) { return at + read(at, std::uint32_t{}); };
    const std::uint32_t root = follow(0), fields = root - read(root, std::uint32_t{}), slot = 4 + 2 * 16;
    const std::uint32_t field = read(fields, std::uint16_t{}) > slot ? read(fields + slot, std::uint16_t{}) : 0;
    if (!field || number > read(follow(root + field), std::uint32_t{}))
        throw std::runtime_error("the file has no graph " + std::to_string(number));
    const std::uint32_t chosen = follow(follow(root + field) + 4 * static_cast<std::uint32_t>(number));
    std::memcpy(file.data(), &chosen, sizeof chosen);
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

// Tells one build of Arm NN and the Compute Library from another, though neither has a call that does.
inline std::size_t LibrariesHash() {
    std::string found;
    dl_iterate_phdr(
        [](dl_phdr_info* object, std::size_t, void* text) {
            const std::string path = object->dlpi_name;
            std::error_code missing;
            if (path.find("libarm") != std::string::npos)
                *static_cast<std::string*>(text) +=
                    std::to_string(std::filesystem::file_size(path, missing)) + " " +
                    std::to_string(std::filesystem::last_write_time(path, missing).time_since_epoch().count());
            return 0;
        },
        &found);
    return std::hash<std::string>()(found);
}

// A loaded graph. Every input and output of it must be listed.
class Model {
public:
    Model(Bytes&& content, const Options& options, std::vector<Binding> allInputs, std::vector<Binding> allOutputs,
          Tensors& tensors)
        : inputs(std::move(allInputs)),
          outputs(std::move(allOutputs)),
          m_Tensors(tensors),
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
            input.bytes = &tensors.Input(input.Key(), input.info.GetNumBytes());
        }
        for (Binding& output : outputs) {
            if (!output.byName) output.info = m_Runtime->GetOutputTensorInfo(m_Id, output.id);
            output.bytes = &tensors.Output(output.Key(), output.info.GetNumBytes());
        }
        ReturnFreedMemory();
    }
    Model(const Model&) = delete;
    Model& operator=(const Model&) = delete;
    ~Model() { m_Runtime->UnloadNetwork(m_Id); }

    void Carry(const Carried& carried) {
        const std::size_t size = outputs.at(carried.output).bytes->size();
        if (carried.room && (!carried.blocks || !carried.rows || size % (carried.blocks * carried.rows)))
            throw std::runtime_error("output " + outputs[carried.output].name + " has no such rows");
        const std::size_t kept = carried.room ? size / carried.rows * carried.room : size;
        m_Carried.emplace_back(carried, &m_Tensors.Input(carried.input, kept));
    }

    bool IsCarried(std::size_t output) const {
        return std::any_of(m_Carried.begin(), m_Carried.end(), [&](auto& each) { return each.first.output == output; });
    }

    // One inference and nothing else, so it can be repeated.
    void Infer() {
        armnn::InputTensors given;
        armnn::OutputTensors made;
        for (Binding& input : inputs) given.emplace_back(input.id, armnn::ConstTensor(input.info, input.bytes->data()));
        for (Binding& output : outputs) made.emplace_back(output.id, armnn::Tensor(output.info, output.bytes->data()));
        if (m_Runtime->EnqueueWorkload(m_Id, given, made) != armnn::Status::Success)
            throw std::runtime_error("EnqueueWorkload failed");
    }

    // `position` says how many rows the caches have been given.
    void Run(std::size_t position = 0) {
        Infer();
        if (!m_HasRun) {
            if (m_Tunes) Infer();  // the tuner repeats each kernel, which can spoil that run's results
            ReturnFreedMemory();   // back ends rearrange the weights in the first run
            m_HasRun = true;
        }
        for (Binding& output : outputs)
            if (output.info.GetDataType() == armnn::DataType::Boolean)
                for (std::uint8_t& value : *output.bytes) value = value != 0;  // CpuAcc writes 255 for true
        for (const auto& [carried, input] : m_Carried) {
            if (carried.room) StoreRows(carried, *outputs[carried.output].bytes, *input, position);
            else input->swap(*outputs[carried.output].bytes);
        }
    }

    auto Profiler() const { return m_Runtime->GetProfiler(m_Id); }

    std::vector<Binding> inputs, outputs;

private:
    // A full cache drops its oldest rows.
    static void StoreRows(const Carried& carried, const Bytes& rows, Bytes& cache, std::size_t position) {
        const std::size_t row = rows.size() / carried.blocks / carried.rows;
        const std::size_t filled = std::min(position, carried.room), added = std::min(carried.rows, carried.room);
        const std::size_t kept = std::min(filled, carried.room - added);
        for (std::size_t block = 0; block < carried.blocks; ++block) {
            std::uint8_t* first = cache.data() + block * carried.room * row;
            if (kept < filled) std::memmove(first, first + (filled - kept) * row, kept * row);
            std::memcpy(first + kept * row, rows.data() + ((block + 1) * carried.rows - added) * row, added * row);
        }
    }

    static std::string KernelFile(const Bytes& content, const Options& options) {
        std::filesystem::create_directories(options.kernelFolder);
        const std::string_view text(reinterpret_cast<const char*>(content.data()), content.size());
        std::ostringstream path;
        // Arm NN finds a compiled kernel by its name alone, whichever library made it.
        path << options.kernelFolder << '/' << std::hex << std::hash<std::string_view>()(text) << '-' << LibrariesHash()
             << '-' << ARMNN_VERSION << (options.fp16 ? "-fp16" : "") << (options.fastMath ? "-fast" : "") << ".kernels";
        return path.str();
    }

    void Load(armnn::IOptimizedNetworkPtr optimized) {
        static std::mutex mutex;  // Arm NN counts its networks without one
        const std::lock_guard<std::mutex> lock(mutex);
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

    Tensors& m_Tensors;
    std::vector<std::pair<Carried, Bytes*>> m_Carried;
    std::shared_ptr<armnn::IRuntime> m_Runtime;
    armnn::NetworkId m_Id = 0;
    bool m_Tunes, m_HasRun = false;
};

}  // namespace armnnc
