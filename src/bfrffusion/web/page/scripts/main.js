// Each part connects its own controls. They draw in this order: the frame gives the rest a size.

import "./frame.js";
import "./viewport.js";
import "./comparison.js";
import "./pointer.js";
import "./keyboard.js";
import "./status.js";
import "./strip.js";
import "./faces.js";
import "./marking.js";
import "./repairs.js";
import "./brushes.js";
import "./settings.js";
import "./adding.js";
import "./album.js";
import "./downloads.js";
import { keepInStep } from "./connection.js";

keepInStep();
