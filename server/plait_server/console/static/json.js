// Lays JSON out without parsing it, since JSON.parse would round int64 values and refuse NaN.

const PIECE = /"(?:[^"\\]|\\.)*"|\[[^[\]{}"]*\]|[[\]{},:]|[^\s[\]{},:"]+/g;

function flatArray(text, most) {
  const items = text.slice(1, -1).split(",").map((item) => item.trim());
  const rest = items.length > most ? [`… ${(items.length - most).toLocaleString("en")} more`] : [];
  return `[${items.slice(0, most).concat(rest).join(", ")}]`;
}

/** One tensor to a line. An array of numbers is cut after `most` of them. */
export function laidOut(text, most = Infinity) {
  let [result, depth] = ["", 0];
  const gap = (level, inline) => (depth <= 2 ? `\n${"  ".repeat(level)}` : inline);
  for (const [piece] of text.matchAll(PIECE)) {
    if (piece === "{" || piece === "[") {
      depth += 1;
      result += piece + gap(depth, "");
    } else if (piece === "}" || piece === "]") {
      result += gap(depth - 1, "") + piece;
      depth -= 1;
    } else if (piece === ",") result += piece + gap(depth, " ");
    else if (piece === ":") result += ": ";
    else result += piece[0] === "[" ? flatArray(piece, most) : piece;
  }
  return result;
}
