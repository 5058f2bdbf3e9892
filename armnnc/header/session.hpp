// Chooses among the graphs of a file, runs them, and carries their state.

#include <list>
#include <map>

namespace armnnc {

// All that a session remembers.
struct State {
    struct Kept {
        Port port;
        Bytes bytes;
    };
    std::size_t position = 0;
    bool oldestFirst = false;  // whether a decoder's caches fill from the front
    std::map<std::string, Kept> tensors{};
};

// The lengths that a graph takes for a symbol.
struct Range {
    std::size_t least, most, step;

    bool Has(std::size_t length) const { return least <= length && length <= most && (length - least) % step == 0; }
};

struct Graph {
    std::size_t number;
    std::vector<Range> lengths;
    std::size_t tokensPerRun;  // 0 for a primer
    bool pads;                 // whether a run may read fewer
    std::size_t primer;        // the graph that runs before the first token
    std::vector<Port> inputs, outputs;
    std::vector<Carried> carried;

    bool Takes(const Lengths& wanted, std::size_t butFor = none) const {
        for (std::size_t symbol = 0; symbol < wanted.size(); ++symbol)
            if (symbol != butFor && !lengths[symbol].Has(wanted[symbol])) return false;
        return true;
    }
};

// What the generated class knows of its file.
struct Description {
    std::vector<Graph> graphs;  // the cheapest first
    Lengths lengths;            // until the first Resize
    std::string tooLong;        // the message for lengths that no graph takes
    // The symbols for a decoder's tokens and for the filled rows of its caches.
    std::size_t tokens, filled;
    std::size_t capacity;  // 0 if it is no decoder
    bool lastOnly;         // whether the groups have no outputs, so that the last token must take the step
    // The versions of libarmnn that are known to misread the file, that surely reads it, and the --target for older ones.
    std::array<int, 2> tooOld, newEnough;
    std::string olderTarget;
};

class Session {
public:
    // Clear it to run any input, without a look at the contract.
    bool check = true;
    // Set it to get the shortened result when a length outgrows its room. Otherwise Run throws OutsideContract.
    bool truncate = false;
    // How many of the file's sizes stay loaded. Each has its own copy of the weights.
    std::size_t keepSizes = none;

    // Starts again from the initial state, or from empty caches.
    void Reset() {
        for (const auto& [name, port] : Remembered()) Fill(BytesOf(*port), port->initial);
        m_Position = 0;
    }

    // How many tokens a decoder has read, or how many runs any other model has made, since the start.
    std::size_t Position() const { return m_Position; }

    State GetState() const {
        State state{m_Position, StoresRows()};
        for (const auto& [name, port] : Remembered()) state.tensors.insert({name, {*port, BytesOf(*port)}});
        return state;
    }

    // The state may come from another file, if that has the same carried inputs.
    void SetState(const State& state) {
        const auto form = [](const Port& port) { return std::tie(port.type, port.shape, port.scale, port.offset); };
        for (const auto& [name, port] : Remembered()) {
            const auto found = state.tensors.find(name);
            if (found == state.tensors.end() || form(found->second.port) != form(*port) ||
                found->second.bytes.size() != port->Size() || state.oldestFirst != StoresRows())
                throw std::invalid_argument("the state has nothing of the shape, type, scale and order of " + name);
        }
        for (const auto& [name, port] : Remembered()) BytesOf(*port) = state.tensors.at(name).bytes;
        m_Position = state.position;
    }

protected:
    Session(const std::string& path, const Options& options, Description description)
        : m_Description(std::move(description)), m_Options(options), m_File(path), m_Lengths(m_Description.lengths) {
        if (Library() <= m_Description.tooOld) throw TooNew();
        if (!m_Options.runtime) m_Options.runtime = SharedRuntime(options);
        if (m_Description.graphs.size() == 1) Loaded(m_Description.graphs[0]);
        SetLengths(m_Lengths);
        Reset();
    }

    Bytes& Input(std::size_t graph, std::size_t at) { return BytesOf(m_Description.graphs[graph].inputs[at]); }
    Buffer& OpenInput(std::size_t graph, std::size_t at) { return BufferOf(m_Description.graphs[graph].inputs[at]); }

    Bytes& Output(std::size_t graph, std::size_t at) {
        const Port& port = m_Description.graphs[graph].outputs[at];
        return m_Tensors.Output(port.binding.Key(), port.Size());
    }

    Buffer& OpenOutput(std::size_t graph, std::size_t at) {
        return m_Outputs[m_Description.graphs[graph].outputs[at].binding.Key()];
    }

    // An input whose shape does not change keeps its values.
    void SetLengths(const Lengths& lengths) {
        const std::size_t tokens = m_Description.tokens;
        if (tokens != none && !lengths[tokens]) throw OutsideContract("a run reads at least one token");
        if (tokens != none && lengths[tokens] > m_Description.capacity) throw Full();
        const Graph& graph = Smallest(lengths);
        for (const Graph* each : {&graph, graph.primer == none ? &graph : &m_Description.graphs[graph.primer]})
            for (const Port& port : each->inputs)
                if (port.varies && BufferOf(port).shape != port.ShapeAt(lengths))
                    BufferOf(port) = {Bytes(port.Size(port.ShapeAt(lengths))), port.ShapeAt(lengths)};
        m_Lengths = lengths;
    }

    void Advance(bool slides) {
        const Graph& step = Smallest(m_Lengths);
        const std::size_t tokens = m_Description.tokens, total = tokens == none ? step.tokensPerRun : m_Lengths[tokens];
        if (m_Description.capacity && !slides && m_Position + total > m_Description.capacity) throw Full();
        if (!m_Position && step.primer != none) RunGraph(m_Description.graphs[step.primer], 0, 0);
        for (std::size_t done = 0; done < total;) {
            const std::size_t left = std::max<std::size_t>(total - done - m_Description.lastOnly, 1);
            const Graph& graph = tokens == none ? step : ForTokens(step, left);
            const std::size_t count = std::min(graph.tokensPerRun, left);
            RunGraph(graph, done, count);
            done += count;
        }
    }

private:
    static std::array<int, 2> Library() { return {ARMNN_MAJOR_VERSION, ARMNN_MINOR_VERSION}; }

    std::runtime_error TooNew() const {
        return std::runtime_error(m_File.path + " is too new for this Arm NN; convert the source with --target " +
                                  m_Description.olderTarget);
    }

    CacheFull Full() const {
        return CacheFull("the cache is full: the file sees " + std::to_string(m_Description.capacity) + " tokens");
    }

    Bytes& BytesOf(const Port& input) const { return m_Tensors.Input(input.binding.Key(), input.Size()); }
    Buffer& BufferOf(const Port& input) { return m_Inputs[input.binding.Key()]; }

    // An encoder's caches have a tensor for each size.
    std::map<std::string, const Port*> Remembered() const {
        std::map<std::string, const Port*> ports;
        for (const Graph& graph : m_Description.graphs)
            for (const Port& port : graph.inputs)
                if (!port.initial.empty())
                    ports[port.binding.name + (port.axes.empty() ? "" : " " + std::to_string(port.Size()))] = &port;
        return ports;
    }

    bool StoresRows() const {
        const std::vector<Carried>& carried = m_Description.graphs.back().carried;
        return std::any_of(carried.begin(), carried.end(), [](const Carried& each) { return each.room != 0; });
    }

    // Of a decoder, that is the step of one token.
    const Graph& Smallest(const Lengths& lengths) const {
        for (const Graph& graph : m_Description.graphs) {
            const bool isPrimed = graph.primer == none || m_Description.graphs[graph.primer].Takes(lengths);
            if (graph.tokensPerRun && graph.Takes(lengths, m_Description.tokens) && isPrimed) return graph;
        }
        throw OutsideContract(m_Description.tooLong);
    }

    // The largest group that `left` tokens fill, or one that they fill by half. The groups follow their step.
    const Graph& ForTokens(const Graph& step, std::size_t left) const {
        const Graph *best = &step, *end = &m_Description.graphs.back() + 1;
        for (const Graph* each = &step + 1; each != end && each->tokensPerRun > (each - 1)->tokensPerRun; ++each) {
            const std::size_t size = each->tokensPerRun, after = m_Position + size;
            if (size <= left && after <= m_Description.capacity) best = each;
            else if (each->pads && best->tokensPerRun < left && left < size && size < 2 * left &&
                     after < m_Description.capacity)
                return *each;
        }
        return *best;
    }

    // It reads `count` of the user's tokens, after `done` of them.
    void RunGraph(const Graph& graph, std::size_t done, std::size_t count) {
        const std::size_t tokens = m_Description.tokens, filled = m_Description.filled;
        if (filled != none) m_Lengths[filled] = std::min(m_Position, m_Description.graphs.back().lengths[filled].most);
        Lengths lengths = m_Lengths;
        if (tokens != none) lengths[tokens] = count;
        for (const Port& port : graph.inputs) {
            port.Fill(BytesOf(port), m_Position, graph.tokensPerRun, lengths);
            Bytes& given = port.varies ? BufferOf(port).bytes : BytesOf(port);
            if (check && !(done && port.varies)) port.Check(given, truncate);
            if (!port.varies) continue;
            const std::vector<unsigned>& whole = BufferOf(port).shape;
            if (port.ShapeAt(lengths) != port.shape) port.FillWithPadding(BytesOf(port));
            port.Copy(given.data() + port.Offset(whole, tokens, done), whole, BytesOf(port).data(), port.shape,
                      port.ShapeAt(lengths));
        }
        Model& model = Loaded(graph);
        model.Run(m_Position);
        m_Position += count;
        for (std::size_t at = 0; at < graph.outputs.size(); ++at) {
            const Port& port = graph.outputs[at];
            if (check) port.Check(*model.outputs[at].bytes, truncate);
            if (!port.varies) continue;
            std::vector<unsigned> part = port.ShapeAt(lengths), whole = port.ShapeAt(m_Lengths);
            for (const Axis& each : port.axes)
                if (each.count != none) {
                    const std::int32_t size = Values<std::int32_t>(*model.outputs[each.count].bytes)[0];
                    part[each.axis] = whole[each.axis] = static_cast<unsigned>(std::max(size, 0));
                }
            Buffer& made = m_Outputs[port.binding.Key()];
            made.bytes.resize(port.Size(whole));
            made.shape = whole;
            port.Copy(model.outputs[at].bytes->data(), port.shape, made.bytes.data() + port.Offset(whole, tokens, done),
                      whole, part);
        }
    }

    // The size that ran longest ago makes room.
    Model& Loaded(const Graph& graph) {
        const auto isIt = [&](const auto& each) { return each.first == &graph; };
        if (const auto found = std::find_if(m_Models.begin(), m_Models.end(), isIt); found != m_Models.end()) {
            m_Models.splice(m_Models.end(), m_Models, found);
            return *found->second;
        }
        const auto isSize = [](const auto& each) { return each.first->tokensPerRun != 0; };
        const auto sizes = [&] { return static_cast<std::size_t>(std::count_if(m_Models.begin(), m_Models.end(), isSize)); };
        while (graph.tokensPerRun && sizes() >= std::max(keepSizes, std::size_t{1}))
            m_Models.erase(std::find_if(m_Models.begin(), m_Models.end(), isSize));
        return *m_Models.emplace_back(&graph, Load(graph)).second;
    }

    std::unique_ptr<Model> Load(const Graph& graph) {
        Bytes content = m_File.Read();
        SelectGraph(content, graph.number);
        std::unique_ptr<Model> model;
        try {
            model = std::make_unique<Model>(std::move(content), m_Options, Bindings(graph.inputs),
                                            Bindings(graph.outputs), m_Tensors);
        } catch (const armnn::Exception&) {
            if (Library() < m_Description.newEnough) throw TooNew();
            throw;
        }
        Compare(model->inputs, graph.inputs);
        Compare(model->outputs, graph.outputs);
        for (const Carried& each : graph.carried) model->Carry(each);
        return model;
    }

    static std::vector<Binding> Bindings(const std::vector<Port>& ports) {
        std::vector<Binding> bindings;
        for (const Port& each : ports) bindings.push_back(each.binding);
        return bindings;
    }

    void Compare(const std::vector<Binding>& found, const std::vector<Port>& wanted) const {
        for (std::size_t at = 0; at < found.size(); ++at)
            if (!wanted[at].Fits(found[at].info))
                throw std::runtime_error(found[at].name + " has another shape, type or scale in " + m_File.path +
                                         "; write this header again, with `armnnc header`");
    }

    const Description m_Description;
    Options m_Options;
    File m_File;
    Lengths m_Lengths;
    mutable Tensors m_Tensors;
    std::map<std::string, Buffer> m_Inputs, m_Outputs;
    std::list<std::pair<const Graph*, std::unique_ptr<Model>>> m_Models;  // the one that ran last is last
    std::size_t m_Position = 0;
};

}  // namespace armnnc
