// A `fastmargin worker` as a child process, with one request in progress at a time.
#pragma once

#include <sys/types.h>

#include <cstdio>
#include <string>

// Every failure, the worker's death included, is a std::runtime_error. The program must ignore
// SIGPIPE, or writing to a dead worker ends it.
class Worker {
 public:
  // Runs the null-terminated command, and waits until it is ready.
  explicit Worker(char* const command[]);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // `fields` are the request's own, as in `"scan":1`. Returns the reply, which is ok.
  std::string call(const std::string& op, const std::string& fields);

 private:
  std::string receive(const std::string& expected_start);
  void stop();

  pid_t pid_ = -1;
  FILE* requests_ = nullptr;
  FILE* replies_ = nullptr;
  long last_id_ = 0;
};

// Throws with errno's text unless `succeeded`.
void require(bool succeeded, const std::string& what);
