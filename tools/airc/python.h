#pragma once

namespace air::driver {

// The Python package names its scratch folder in $AIRC_PYTHON_FOLDER, and holds the pipe that is standard input. If it
// lets go or dies, this process ends and removes that folder. If the package has made a file `progress` there, this
// process keeps its current step in it.
void Follow_python_caller();

}  // namespace air::driver
