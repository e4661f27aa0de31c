#include "worker.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

void require(bool succeeded, const std::string& what) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), what);
}

Worker::Worker(char* const command[]) {
  int in[2], out[2];
  require(pipe(in) == 0 && pipe(out) == 0, "pipe");
  // A child that inherited our end of the input would keep the worker from seeing it close.
  for (int end : {in[0], in[1], out[0], out[1]}) fcntl(end, F_SETFD, FD_CLOEXEC);
  pid_ = fork();
  require(pid_ >= 0, "fork");
  if (pid_ == 0) {
    dup2(in[0], STDIN_FILENO);
    dup2(out[1], STDOUT_FILENO);
    execvp(command[0], command);
    _exit(127);
  }
  close(in[0]);
  close(out[1]);
  requests_ = fdopen(in[1], "w");
  replies_ = fdopen(out[0], "r");
  require(requests_ && replies_, "fdopen");
  try {
    receive(R"({"version":1,"event":"ready")");
  } catch (...) {
    stop();
    throw;
  }
}

Worker::~Worker() { stop(); }

std::string Worker::call(const std::string& op, const std::string& fields) {
  const std::string start = R"({"version":1,"id":)" + std::to_string(++last_id_);
  const std::string line = start + R"(,"op":")" + op + "\"," + fields + "}\n";
  if (std::fputs(line.c_str(), requests_) == EOF || std::fflush(requests_) == EOF) {
    throw std::runtime_error("the worker has died, or did not start");
  }
  return receive(start + R"(,"ok":true)");
}

std::string Worker::receive(const std::string& expected_start) {
  std::string line;
  for (int c; (c = std::getc(replies_)) != '\n'; line += static_cast<char>(c)) {
    if (c == EOF) throw std::runtime_error("the worker has died, or did not start");
  }
  if (line.rfind(expected_start, 0) != 0) throw std::runtime_error("the worker said " + line);
  return line;
}

void Worker::stop() {
  std::fclose(requests_);
  std::fclose(replies_);
  waitpid(pid_, nullptr, 0);
}
