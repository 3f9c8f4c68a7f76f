import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";

export default defineConfig([
  // console.js is a classic script. These checks cover the ES modules.
  globalIgnores(["static/console.js"]),
  {
    files: ["static/*.js"],
    extends: [js.configs.recommended],
    languageOptions: { globals: globals.browser },
    rules: { curly: ["error", "multi-line"], eqeqeq: "error", "no-shadow": "error", "prefer-const": "error" },
  },
]);
