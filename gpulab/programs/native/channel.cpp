// The program's end of the channel. It knows nothing of CUDA: it reads, writes and maps memory as it is told.
#include "channel.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif
#ifdef __linux__
#include <sys/prctl.h>
#endif
#ifdef MARKS_LINES
__thread unsigned gpulab_line;  // See ir.py.
#else
#include <unwind.h>
extern "C" char __ehdr_start;
#endif

namespace gpulab {
namespace {
enum Order : Word { RETURN, READ, WRITE, GATHER, TEXT, KEEP, MAP, UNMAP, PROTECT, RUN, PRINT, MEASURE, QUIT };
struct Command { Order order; Word a, b, c; };
struct Request { char name[96]; Word thread, words[MOST_WORDS]; Frames from; };

// A message, after room for its length. Small ones stay off the heap, which a crashed program may have spoilt.
class Message {
    alignas(8) char small[8 + sizeof(Request)];
    char* start;

public:
    const size_t size;
    explicit Message(size_t size) : start(8 + size <= sizeof small ? small : (char*)malloc(8 + size)), size(size) {}
    ~Message() { if (start != small) free(start); }
    char* data() { return start + 8; }
};

Word channel() {
    static const char* given = getenv("GPULAB_CHANNEL");
    if (!given) fputs("This program was built to run under gpulab, and runs only there.\n", stderr), _Exit(1);
    return strtoull(given, nullptr, 10);
}

#ifdef _WIN32
SRWLOCK mutex = SRWLOCK_INIT;
void lock() { AcquireSRWLockExclusive(&mutex); }
void unlock() { ReleaseSRWLockExclusive(&mutex); }

// The pipe carries whole messages. Reading none of one waits for it, and leaves it there.
void transfer(bool writes, char* data, size_t size) {
    OVERLAPPED state = {};
    DWORD moved;
    HANDLE pipe = (HANDLE)channel();
    writes ? WriteFile(pipe, data, size, nullptr, &state) : ReadFile(pipe, data, size, nullptr, &state);
    if (!GetOverlappedResult(pipe, &state, &moved, TRUE) && GetLastError() != ERROR_MORE_DATA) _Exit(1);
}
size_t next_size() {
    DWORD size = 0;
    char none;
    transfer(false, &none, 0);
    PeekNamedPipe((HANDLE)channel(), nullptr, 0, nullptr, nullptr, &size);
    return size;
}
void send(Message& message) { transfer(true, message.data(), message.size); }

bool map(void* address, size_t size, const char* path) {
    wchar_t wide[4096];
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, 4096);
    DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE file = CreateFileW(wide, GENERIC_READ | GENERIC_WRITE, sharing, nullptr, OPEN_EXISTING, 0, nullptr);
    HANDLE mapping = CreateFileMappingW(file, nullptr, PAGE_READWRITE, 0, 0, nullptr);
    void* mapped = MapViewOfFileEx(mapping, FILE_MAP_WRITE, 0, 0, size, address);
    CloseHandle(mapping), CloseHandle(file);
    return mapped == address;
}
void unmap(void* address, size_t) { UnmapViewOfFile(address); }
void protect(void* address, size_t size, bool is_open) {
    DWORD before;
    VirtualProtect(address, size, is_open ? PAGE_READWRITE : PAGE_NOACCESS, &before);
}

LONG WINAPI crashed(EXCEPTION_POINTERS* state) {
    if (state->ExceptionRecord->ExceptionCode != EXCEPTION_ACCESS_VIOLATION) return EXCEPTION_CONTINUE_SEARCH;
    call("crashed", {SIGSEGV, state->ExceptionRecord->ExceptionInformation[1]});
    return EXCEPTION_CONTINUE_EXECUTION;
}
void prepare() {
    setvbuf(stdout, nullptr, _IONBF, 0);  // Windows has no buffering by line.
    AddVectoredExceptionHandler(1, crashed);
}
#else
pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
void lock() { pthread_mutex_lock(&mutex); }
void unlock() { pthread_mutex_unlock(&mutex); }

void transfer(bool writes, char* data, size_t size) {
    while (size) {
        ssize_t moved = writes ? write(channel(), data, size) : read(channel(), data, size);
        if (moved > 0) data += moved, size -= moved;
        else if (!moved || errno != EINTR) _Exit(1);
    }
}
size_t next_size() {
    unsigned size;
    transfer(false, (char*)&size, 4);
    return __builtin_bswap32(size);
}
void send(Message& message) {
    unsigned size = __builtin_bswap32(message.size);
    transfer(true, (char*)memcpy(message.data() - 4, &size, 4), 4 + message.size);
}

bool map(void* address, size_t size, const char* path) {
    int file = open(path, O_RDWR);
    void* mapped = mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return mapped == address;
}
void unmap(void* address, size_t size) { munmap(address, size); }
void protect(void* address, size_t size, bool is_open) {
    mprotect(address, size, is_open ? PROT_READ | PROT_WRITE : PROT_NONE);
}

// gpulab either ends the program, or opens the page so that the access can be made again.
void crashed(int number, siginfo_t* info, void*) { call("crashed", {(Word)number, (Word)info->si_addr}); }
void prepare() {
    setvbuf(stdout, nullptr, _IOLBF, 0);  // Into a pipe, output would otherwise come only at the end.
    static char spare[1 << 17];           // The fault may be that the stack is full.
    stack_t stack = {};
    stack.ss_sp = spare, stack.ss_size = sizeof spare;
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = crashed, action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE}) sigaction(number, &action, nullptr);
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // A notebook that is restarted leaves nothing running.
#endif
}
#endif

// One thread has the channel at a time, and its calls can nest. std::recursive_mutex would need the C++ library.
thread_local int open_calls;
struct Turn {
    Turn() { if (!open_calls++) lock(); }
    ~Turn() { if (!--open_calls) unlock(); }
};

__attribute__((constructor(101))) void begin() { prepare(); }

// A reply starts with a zero, where a request has its name.
void reply(const void* data = "", size_t size = 0) {
    Message message(1 + size);
    message.data()[0] = 0;
    memcpy(message.data() + 1, data, size);
    send(message);
}
void reply(Word word) { reply(&word, sizeof word); }

// Join what each of `pointers` points to.
void gather(char** pointers, const Word* sizes, size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++) total += sizes[i];
    Message joined(total);
    char* end = joined.data();
    for (size_t i = 0; i < count; end += sizes[i++]) memcpy(end, pointers[i], sizes[i]);
    reply(joined.data(), total);
}

void obey(const Command& command, char* data, size_t size) {
    char* address = (char*)command.a;
    const Word* words = (const Word*)data;
    switch (command.order) {
    case READ: return reply(address, command.b);
    case GATHER: return gather((char**)address, words, size / sizeof(Word));
    case TEXT: return reply(address, strlen(address));
    case KEEP: return reply((Word)memcpy(malloc(size), data, size));
    case MEASURE: return reply((Word)size_of_array(address));
    case MAP: return reply((Word)map(address, command.b, data));
    case RUN: return reply(((Word (*)(Word, Word, Word, Word))address)(words[0], words[1], words[2], words[3]));
    case WRITE: memcpy(address, data, size); break;
    case UNMAP: unmap(address, command.b); break;
    case PROTECT: protect(address, command.b, command.c); break;
    case PRINT: fwrite(data, 1, size, stdout), fflush(stdout); break;
    default: fflush(stdout), _Exit(1);
    }
    reply();
}
}  // namespace

Frames frames() {
#ifdef MARKS_LINES
    return {{gpulab_line}};
#else
    struct Walk { Frames found; int count; } walk = {};
    _Unwind_Backtrace(
        [](_Unwind_Context* frame, void* state) {
            Walk& walk = *(Walk*)state;
            int is_exact;  // Any other frame is at the instruction after its call.
            Word next = _Unwind_GetIPInfo(frame, &is_exact);
            walk.found.at[walk.count++] = next - !is_exact - (Word)&__ehdr_start;
            return walk.count < MOST_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
        },
        &walk);
    return walk.found;
#endif
}

Word call(const char* name, std::initializer_list<Word> words, const Frames& from) {
    static Word threads;
    Turn held;
    thread_local Word thread = ++threads;
    Message asked(sizeof(Request));
    Request& request = *(Request*)memset(asked.data(), 0, asked.size);
    strncpy(request.name, name, sizeof request.name - 1);
    memcpy(request.words, words.begin(), words.size() * sizeof(Word));
    request.thread = thread, request.from = from;
    send(asked);
    for (;;) {
        Message message(next_size());
        transfer(false, message.data(), message.size);
        const Command& command = *(Command*)message.data();
        if (command.order == RETURN) return command.a;
        obey(command, message.data() + sizeof command, message.size - sizeof command);
    }
}
}  // namespace gpulab
