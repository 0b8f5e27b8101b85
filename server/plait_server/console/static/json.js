// Lays JSON out without parsing it, since JSON.parse would round int64 values and refuse NaN.

const PIECE = /"(?:[^"\\]|\\.)*"|\[[^[\]{}"]*\]|[[\]{},:]|[^\s[\]{},:"]+/g;

function flatArray(text, most) {
  const items = text.slice(1, -1).split(",").map((item) => item.trim());
  const rest = items.length > most ? [`… ${(items.length - most).toLocaleString("en")} more`] : [];
  return `[${items.slice(0, most).concat(rest).join(", ")}]`;
}

/** An array of numbers stays on one line, cut after `most` of them. */
export function laidOut(text, most = Infinity) {
  const open = [];
  const newLine = () => `\n${"  ".repeat(open.filter((bracket) => bracket === "{").length)}`;
  let result = "";
  for (const [piece] of text.matchAll(PIECE)) {
    if (piece === "{" || piece === "[") open.push(piece);
    if (piece === "}" || piece === "]") open.pop();
    if (piece === "{") result += piece + newLine();
    else if (piece === "}") result += newLine() + piece;
    else if (piece === ",") result += open.at(-1) === "{" ? piece + newLine() : ", ";
    else if (piece === ":") result += ": ";
    else result += piece.length > 1 && piece[0] === "[" ? flatArray(piece, most) : piece;
  }
  return result;
}
