// Where a vector of an image or of its weights comes from. Unless `inside`, it is zero and must not be read.
template <class T>
struct Place {
  const T* address;
  bool inside;
};
