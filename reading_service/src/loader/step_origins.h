#pragma once

#include "loader/steps/step_source.h"

namespace feedline::loading {

/// Implements DataLoader::origins for a step that `plan` has delivered under `layout`.
Value origins_of(const engine::Plan& plan, const Layout& layout, const StepFacts& step);

}  // namespace feedline::loading
