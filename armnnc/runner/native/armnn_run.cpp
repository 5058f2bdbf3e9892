// armnn-run: runs .armnn files on the real Arm NN, for armnnc. Build it with
//
//   g++ -std=c++17 -O1 armnn_run.cpp -larmnn -larmnnSerializer -o armnn-run
//
// or with -larmnnDeserializer, where Arm NN has that library and no serializer.
//
//   armnn-run serve
//       Answers armnnc's requests on standard input and output; see Server below.
//   armnn-run profile
//       The same, prepared for measuring.
//   armnn-run run MODEL.armnn DIR [-i NAME]... [-o NAME]...
//       Reads DIR/i0.bin, i1.bin, ..., writes DIR/o0.bin, ... (raw, C order) and prints one line
//       per binding: role, binding id, Arm NN data type, scale, offset, dimensions.
//   armnn-run bindings MODEL.armnn [-i NAME]... [-o NAME]...
//       Prints those lines without running.
//   armnn-run accepts MODEL.armnn...
//       Prints "accepted" or "declined" and the path for each file. Succeeds if all are accepted.
//   armnn-run convert MODEL.tflite OUT.armnn
//       The steps of ArmnnConverter. Needs -DWITH_TFLITE_PARSER -larmnnTfLiteParser.
//
// For `run` and `accepts`, ARMNN_BACKEND lists the back ends in order of preference, such as
// GpuAcc,CpuAcc. It is CpuRef unless set.

#include "model.hpp"

#ifdef WITH_TFLITE_PARSER
#include <armnnSerializer/ISerializer.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>
#endif

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <iostream>

namespace {

using namespace armnnc;
using Parts = std::vector<Bytes>;

std::string Text(const Bytes& bytes) { return {bytes.begin(), bytes.end()}; }

Bytes FromText(const std::string& text) { return {text.begin(), text.end()}; }

template <typename... Number>
Bytes Numbers(Number... numbers) {
    return FromText(((std::to_string(numbers) + ' ') + ...));
}

std::string Environment(const char* name, const char* otherwise) {
    const char* value = std::getenv(name);
    return value ? value : otherwise;
}

// The launchers of emulated and software devices set these two.
std::string Device() { return Environment("ARMNN_RUN_DEVICE", "native"); }

std::string Counts() { return Environment("ARMNN_RUN_COUNTS", "nanoseconds"); }

Options UsualOptions() { return {Environment("ARMNN_BACKEND", "CpuRef"), Device() == "emulated" ? 1u : 0u}; }

int64_t Now() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

// A figure of /proc/self/status in bytes, or 0 where there is none.
int64_t Memory(const std::string& figure) {
    std::ifstream status("/proc/self/status");
    for (std::string line; std::getline(status, line);)
        if (line.rfind(figure, 0) == 0) return std::stoll(line.substr(figure.size() + 1)) * 1024;
    return 0;
}

void Feed(Binding& input, Bytes&& bytes) {
    if (bytes.size() != input.bytes->size()) throw std::runtime_error("wrong byte count for " + input.name);
    *input.bytes = std::move(bytes);
}

// A message is a line with a word and the sizes of its parts, and then the parts' bytes.
void Send(FILE* stream, const char* word, const Parts& parts) {
    std::fputs(word, stream);
    for (const Bytes& part : parts) std::fprintf(stream, " %zu", part.size());
    std::fputc('\n', stream);
    for (const Bytes& part : parts) std::fwrite(part.data(), 1, part.size(), stream);
    std::fflush(stream);
}

bool Receive(std::string& word, Parts& parts) {
    std::string line;
    if (!std::getline(std::cin, line)) return false;
    std::istringstream header(line);
    header >> word;
    parts.clear();
    for (size_t size; header >> size;) std::cin.read(reinterpret_cast<char*>(parts.emplace_back(size).data()), size);
    return bool(std::cin);
}

// After a greeting, each request gets the answer "ok", or "declined" or "rejected" with the reason.
//   options  "THREADS TUNE", and the folder for kernels. They hold for later loads
//   close    nothing. It unloads all graphs, and forgets their tensors
//   load     "GRAPH SECONDS BACKENDS FP16 FAST_MATH", the file, and "i" or "o" and a key, "=NAME" or "#ID", for each
//            binding -> its duration, and the memory in use before any file came
//   unload   "GRAPH"
//   carry    "GRAPH", and for each output that a later run takes: "OUTPUT BLOCKS ROOM ROWS", and that input's key
//   run      "GRAPH POSITION", and for each input that has changed: its position, and its bytes
//            -> the outputs, without the carried ones
//   set      for each of some inputs: "SIZE", its key, and bytes to fill it with
//   get      for each of some inputs: "SIZE", and its key -> their bytes
//   time     "GRAPH" -> the duration of one more inference, and the memory in use and at its peak
//   trace    "GRAPH COUNT" -> Arm NN's profile of that many more inferences
class Server {
public:
    explicit Server(bool profiling)
        : m_TimesKernels(profiling && Counts() == "nanoseconds"),
          m_Runtime(SharedRuntime(m_Options, m_TimesKernels)),
          m_IdleMemory(Memory("VmRSS")) {}

    std::string Greeting() const {
        std::string backends;
        for (const auto& backend : m_Runtime->GetDeviceSpec().GetSupportedBackends()) backends += "," + backend.Get();
        return "armnn-run protocol 2 " ARMNN_VERSION " " + Device() + " " + Counts() + " " +
               (backends.empty() ? "none" : backends.substr(1));
    }

    Parts Answer(const std::string& word, Parts& parts) {
        if (word == "options") return SetOptions(parts);
        if (word == "close") return Close();
        if (word == "set") return Set(parts);
        if (word == "get") return Get(parts);
        std::istringstream words(Text(parts.at(0)));
        size_t graph = 0;
        words >> graph;
        if (word == "load") return Load(graph, words, parts);
        if (!m_Models.count(graph)) throw std::runtime_error("no file is loaded");
        alarm(m_Seconds);  // a hang must not outlive the connection
        size_t number = 0;
        words >> number;
        if (word == "unload") return Unload(graph);
        if (word == "carry") return Carry(m_Models.at(graph), parts);
        if (word == "run") return Run(m_Models.at(graph), number, parts);
        if (word == "time") return Time(m_Models.at(graph));
        if (word == "trace") return Trace(m_Models.at(graph), number);
        throw std::runtime_error("unknown request " + word);
    }

private:
    Parts SetOptions(const Parts& parts) {
        unsigned threads = 0;
        std::istringstream(Text(parts.at(0))) >> threads >> m_Options.tune;
        m_Options.threads = threads ? threads : UsualOptions().threads;
        m_Options.kernelFolder = Text(parts.at(1));
        return {};
    }

    Parts Close() {
        m_Models.clear();
        m_Tensors = {};
        return {};
    }

    Parts Load(size_t graph, std::istream& settings, Parts& parts) {
        settings >> m_Seconds >> m_Options.backends >> m_Options.fp16 >> m_Options.fastMath;
        alarm(m_Seconds);
        std::vector<Binding> inputs, outputs;
        for (size_t at = 2; at < parts.size(); ++at) {
            Binding binding{parts[at].at(1) == '=', Text(parts[at]).substr(2)};
            if (!binding.byName) binding.id = std::stoi(binding.name);
            (parts[at][0] == 'i' ? inputs : outputs).push_back(binding);
        }
        m_Models.erase(graph);
        if (KeepsKernels(m_Options) && m_Models.empty()) {  // only a new runtime reads the tuning
            m_Runtime.reset();
            m_Runtime = SharedRuntime(m_Options, m_TimesKernels);
        }
        const int64_t start = Now();
        SelectGraph(parts.at(1), graph);
        m_Models.try_emplace(graph, std::move(parts[1]), m_Options, inputs, outputs, m_Tensors);
        return {Numbers(Now() - start, m_IdleMemory)};
    }

    Parts Unload(size_t graph) {
        m_Models.erase(graph);
        ReturnFreedMemory();
        return {};
    }

    static Parts Carry(Model& model, const Parts& parts) {
        for (size_t at = 1; at < parts.size(); at += 2) {
            Carried carried{0, Text(parts.at(at + 1))};
            std::istringstream(Text(parts[at])) >> carried.output >> carried.blocks >> carried.room >> carried.rows;
            model.Carry(carried);
        }
        return {};
    }

    static Parts Run(Model& model, size_t position, Parts& parts) {
        for (size_t at = 1; at < parts.size(); at += 2)
            Feed(model.inputs.at(std::stoul(Text(parts[at]))), std::move(parts.at(at + 1)));
        model.Run(position);
        Parts results;
        for (size_t at = 0; at < model.outputs.size(); ++at)
            if (!model.IsCarried(at)) results.push_back(*model.outputs[at].bytes);
        return results;
    }

    Bytes& Input(const Bytes& size, const Bytes& key) { return m_Tensors.Input(Text(key), std::stoul(Text(size))); }

    Parts Set(const Parts& parts) {
        for (size_t at = 0; at < parts.size(); at += 3) Fill(Input(parts[at], parts.at(at + 1)), parts.at(at + 2));
        return {};
    }

    Parts Get(const Parts& parts) {
        Parts found;
        for (size_t at = 0; at < parts.size(); at += 2) found.push_back(Input(parts[at], parts.at(at + 1)));
        return found;
    }

    static Parts Time(Model& model) {
        const int64_t start = Now();
        model.Infer();
        const int64_t took = Now() - start;
        return {Numbers(took, Memory("VmRSS"), Memory("VmHWM"))};
    }

    static Parts Trace(Model& model, size_t runs) {
        auto profiler = model.Profiler();
        profiler->EnableProfiling(true);
        while (runs--) model.Infer();
        std::ostringstream record;
        profiler->Print(record);
        profiler->EnableProfiling(false);
        return {FromText(record.str())};
    }

    Options m_Options = UsualOptions();
    const bool m_TimesKernels;
    std::shared_ptr<armnn::IRuntime> m_Runtime;
    const int64_t m_IdleMemory;
    Tensors m_Tensors;
    std::map<size_t, Model> m_Models;
    unsigned m_Seconds = 0;
};

void Serve(bool profiling) {
    FILE* answers = fdopen(dup(STDOUT_FILENO), "wb");
    dup2(STDERR_FILENO, STDOUT_FILENO);  // Arm NN logs to standard output
    Server server(profiling);
    std::fprintf(answers, "\n%s\n", server.Greeting().c_str());
    std::fflush(answers);
    std::string word;
    for (Parts parts; Receive(word, parts); alarm(0)) try {
        Send(answers, "ok", server.Answer(word, parts));
    } catch (const Declined& error) {
        Send(answers, "declined", {FromText(error.what())});
    } catch (const std::exception& error) {
        Send(answers, "rejected", {FromText(error.what())});
    }
}

// Those that follow `flag` on the command line.
std::vector<Binding> Named(char** words, const std::string& flag) {
    std::vector<Binding> bindings;
    for (; words[0] && words[1]; words += 2)
        if (words[0] == flag) bindings.push_back({true, words[1]});
    return bindings;
}

void Describe(const char* role, const std::vector<Binding>& bindings) {
    std::cout.precision(9);
    for (const Binding& binding : bindings) {
        const armnn::TensorInfo& info = binding.info;
        std::cout << role << ' ' << binding.id << ' ' << armnn::GetDataTypeName(info.GetDataType()) << ' '
                  << info.GetQuantizationScale() << ' ' << info.GetQuantizationOffset();
        for (unsigned axis = 0; axis < info.GetNumDimensions(); ++axis) std::cout << ' ' << info.GetShape()[axis];
        std::cout << '\n';
    }
}

void RunFolder(const std::string& path, const std::string& dir, char** words) {
    Tensors tensors;
    Model model(File(path).Read(), UsualOptions(), Named(words, "-i"), Named(words, "-o"), tensors);
    Describe("input", model.inputs);
    Describe("output", model.outputs);
    for (size_t at = 0; at < model.inputs.size(); ++at)
        Feed(model.inputs[at], File(dir + "/i" + std::to_string(at) + ".bin").Read());
    model.Run();
    for (size_t at = 0; at < model.outputs.size(); ++at) {
        const Bytes& result = *model.outputs[at].bytes;
        std::ofstream file(dir + "/o" + std::to_string(at) + ".bin", std::ios::binary);
        if (!file.write(reinterpret_cast<const char*>(result.data()), result.size()).flush())
            throw std::runtime_error("cannot write to " + dir);
    }
}

void Bindings(const std::string& path, char** words) {
    auto inputs = Named(words, "-i"), outputs = Named(words, "-o");
    Deserialized(File(path).Read(), inputs, outputs);
    Describe("input", inputs);
    Describe("output", outputs);
}

bool Accepts(char** paths) {
    const Options options = UsualOptions();
    const auto runtime = SharedRuntime(options);
    bool all = true;
    for (std::vector<Binding> none; *paths; ++paths) try {
        Optimized(*Deserialized(File(*paths).Read(), none, none), *runtime, options);
        std::cout << "accepted " << *paths << std::endl;
    } catch (const std::exception& error) {
        std::cout << error.what() << "\ndeclined " << *paths << std::endl;
        all = false;
    }
    return all;
}

#ifdef WITH_TFLITE_PARSER
void Convert(const char* source, const char* destination) {
    auto parser = armnnTfLiteParser::ITfLiteParser::Create();
    auto network = parser->CreateNetworkFromBinaryFile(source);
    auto serializer = armnnSerializer::ISerializer::Create();
    serializer->Serialize(*network);
    std::ofstream file(destination, std::ios::binary);
    if (!serializer->SaveSerializedToStream(file)) throw std::runtime_error("cannot write the file");
}
#endif

}  // namespace

int main(int argc, char** argv) try {
    armnn::ConfigureLogging(true, false, armnn::LogSeverity::Warning);
    const std::string verb = argc > 1 ? argv[1] : "";
    if (verb == "serve" || verb == "profile") Serve(verb == "profile");
    else if (verb == "accepts" && argc > 2) return !Accepts(argv + 2);
    else if (verb == "run" && argc > 3) RunFolder(argv[2], argv[3], argv + 4);
    else if (verb == "bindings" && argc > 2) Bindings(argv[2], argv + 3);
#ifdef WITH_TFLITE_PARSER
    else if (verb == "convert" && argc > 3) Convert(argv[2], argv[3]);
#endif
    else throw std::runtime_error("usage: armnn-run serve|profile|run|bindings|accepts; see `armnnc runner source`");
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
