// programs NAME ARGUMENT...: runs the program of NAME.cpp.
#include <map>
#include <string>

void run_host(char**), run_lifecycle(char**), run_roadmap(char**), run_motion(char**), run_ompl(char**);

int main(int, char** arguments) {
  const std::map<std::string, void (*)(char**)> programs{
      {"host", run_host}, {"lifecycle", run_lifecycle}, {"roadmap", run_roadmap}, {"motion", run_motion}, {"ompl", run_ompl}};
  programs.at(arguments[1])(arguments + 1);
}
