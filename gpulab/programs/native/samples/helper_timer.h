// gpulab's stand-in for a header of NVIDIA's samples: a stopwatch for the host, in milliseconds.
#pragma once
#include <chrono>

struct StopWatchInterface {
    std::chrono::steady_clock::time_point began;
    double total = 0;
    int laps = 0;
    bool is_running = false;

    double lap() const { return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count(); }
    void start() { began = std::chrono::steady_clock::now(), is_running = true; }
    void stop() { total += lap(), laps++, is_running = false; }
    void reset() { began = std::chrono::steady_clock::now(), total = laps = 0; }
    float getTime() const { return is_running ? total + lap() : total; }
    float getAverageTime() const { return laps ? total / laps : 0; }
};

inline bool sdkCreateTimer(StopWatchInterface** watch) { return (*watch = new StopWatchInterface); }
inline bool sdkDeleteTimer(StopWatchInterface** watch) { return delete *watch, *watch = nullptr, true; }
inline bool sdkStartTimer(StopWatchInterface** watch) { return (*watch)->start(), true; }
inline bool sdkStopTimer(StopWatchInterface** watch) { return (*watch)->stop(), true; }
inline bool sdkResetTimer(StopWatchInterface** watch) { return (*watch)->reset(), true; }
inline float sdkGetTimerValue(StopWatchInterface** watch) { return (*watch)->getTime(); }
inline float sdkGetAverageTimerValue(StopWatchInterface** watch) { return (*watch)->getAverageTime(); }
