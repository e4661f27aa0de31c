// Plays a file of packed 8-bit RGB to a worker as a live scan, and prints the verdict's reply.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>

#include "worker.h"

namespace {

constexpr long kTileSide = 512;
constexpr long kRowStride = 3 * kTileSide;

// Room for one tile, in a file that the worker can open.
class TileBuffer {
 public:
  TileBuffer() {
    const int file = mkstemp(path_.data());
    require(file >= 0 && ftruncate(file, kBytes) == 0, path_);
    memory_ = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    require(memory_ != MAP_FAILED, path_);
  }
  ~TileBuffer() {
    munmap(memory_, kBytes);
    unlink(path_.c_str());
  }
  TileBuffer(const TileBuffer&) = delete;
  TileBuffer& operator=(const TileBuffer&) = delete;

  char* row(long y) { return static_cast<char*>(memory_) + y * kRowStride; }
  const std::string& path() const { return path_; }

 private:
  static constexpr long kBytes = kTileSide * kRowStride;
  std::string path_ = "/tmp/fastmargin-tile-XXXXXX";
  void* memory_;
};

std::string field(const std::string& name, long value) {
  return '"' + name + "\":" + std::to_string(value);
}

std::string size_fields(long width, long height) {
  return field("width", width) + ',' + field("height", height);
}

std::string play(std::istream& slide, long width, long height, Worker& worker) {
  const std::string started = worker.call("start", size_fields(width, height));
  const std::string key = "\"scan\":";
  const std::string scan = field("scan", std::stol(started.substr(started.find(key) + key.size())));

  TileBuffer buffer;
  for (long y = 0; y < height; y += kTileSide) {
    for (long x = 0; x < width; x += kTileSide) {
      const long rows = std::min(kTileSide, height - y), columns = std::min(kTileSide, width - x);
      for (long row = 0; row < rows; ++row) {  // a camera would fill the buffer here
        slide.seekg(3 * ((y + row) * width + x));
        if (!slide.read(buffer.row(row), 3 * columns)) throw std::runtime_error("too few pixels");
      }
      const std::string pixels = R"("pixels":{"path":")" + buffer.path() + "\"," +
                                 size_fields(columns, rows) + ',' +
                                 field("row_stride", kRowStride) + '}';
      worker.call("tile", scan + ',' + field("x", x) + ',' + field("y", y) + ',' + pixels);
    }
  }
  return worker.call("finish", scan);
}

}  // namespace

int main(int argc, char* argv[]) {
  if (argc < 5) {
    std::cerr << "usage: " << argv[0] << " SLIDE.rgb WIDTH HEIGHT fastmargin worker -m MODEL\n";
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  try {
    std::ifstream slide(argv[1], std::ios::binary);
    require(slide.is_open(), argv[1]);
    const long width = std::stol(argv[2]), height = std::stol(argv[3]);
    if (std::filesystem::file_size(argv[1]) != static_cast<std::uintmax_t>(3 * width * height)) {
      throw std::runtime_error("the file does not hold WIDTH x HEIGHT x 3 bytes");
    }
    Worker worker(argv + 4);
    std::cout << play(slide, width, height, worker) << std::endl;
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "no verdict: " << error.what() << '\n';
    return 1;
  }
}
