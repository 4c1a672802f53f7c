// Host code that pools device buffers. clang warns about it, and interesting.sh keeps that warning.
namespace gpu {

using Size = decltype(sizeof 0);

class Resource {
public:
    explicit Resource(Size bytes) : bytes_(bytes) {}
    virtual bool busy() const { return false; }
    Size bytes() const { return bytes_; }

private:
    Size bytes_;
};

template <typename Element, int Alignment = 128> class Buffer : public Resource {
public:
    Buffer(Size count) : Resource((count * sizeof(Element) + Alignment - 1) & -Alignment) {}
    bool busy() const override { return users > 0; }
    int users = 0;
};

class Pool {
public:
    template <typename Element> Resource *acquire(Size count)
    {
        for (auto *&slot : slots_)
            if (slot && !slot->busy() && slot->bytes() >= count * sizeof(Element))
                return slot;
        return slots_[next_++ % 8] = new Buffer<Element>(count);
    }

    void trim(Size limit)
    {
        auto too_big = [limit](const Resource *r) { return r && r->bytes() > limit; };
        for (auto *&slot : slots_) {
            if (too_big(slot)) {
                delete slot;
                slot = nullptr;
            }
        }
    }

private:
    Resource *slots_[8] = {};
    int next_ = 0;
};

}  // namespace gpu

int main()
{
    gpu::Pool pool;
    pool.acquire<float>(1'000);
    pool.trim(512);
}
