typedef int INTTYPE;

kernel void twice()
{
}
